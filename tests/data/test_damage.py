"""Damaged and hostile files end in a clear error: no traceback, no huge allocation, no code run."""

import contextlib
import gzip
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wiggleroom as wr
from tests.data import formats

X, Y = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8), np.array([0, 1, 1, 0])
pytestmark = pytest.mark.filterwarnings("ignore:invalid escape sequence")  # from altered pickles
FILES = {
    "train-images-idx3-ubyte": formats.idx(X[..., 0]),
    "train-images-idx3-ubyte.gz": gzip.compress(formats.idx(X[..., 0]), mtime=0),
    "data_batch_1": formats.python2_batch(X, Y),
    "data_batch_1.bin": formats.binary_batch(X, Y),
}
quick = settings(max_examples=120, derandomize=True, deadline=None, database=None)


def load(folder, name, content):
    (folder / "train-labels-idx1-ubyte").write_bytes(formats.idx(Y))
    (folder / name).write_bytes(content)
    tracemalloc.start()
    try:
        return wr.load(folder)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 50e6


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """One for each name, whose file each example writes anew."""
    return {name: tmp_path_factory.mktemp("damaged") for name in FILES}


@pytest.mark.parametrize("name", FILES)
@quick
@given(data=st.data())
def test_truncated_files_are_refused(name, folders, data):
    cut = data.draw(st.integers(0, len(FILES[name]) - 1).filter(lambda size: size != 3 * 3073))  # Three whole records
    with pytest.raises(wr.InputError):
        load(folders[name], name, FILES[name][:cut])


@pytest.mark.parametrize("name", FILES)
@quick
@given(changes=st.lists(st.tuples(st.integers(-60, 190), st.integers(0, 255)), min_size=1, max_size=4))
def test_altered_files_load_or_are_refused(name, folders, changes):
    content = bytearray(FILES[name])
    for place, value in changes:
        content[place] = value
    with contextlib.suppress(wr.InputError):
        assert len(load(folders[name], name, bytes(content))) == 4


def test_a_pickle_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(wr.InputError, match=r"names '_?io\.open'"):
        load(tmp_path, "data_batch_1", pickle.dumps({"data": Touch()}))
    assert not (tmp_path / "touched").exists()


def test_headers_that_claim_too_much(tmp_path):
    with pytest.raises(wr.InputError, match="header claims"):
        load(tmp_path, "train-images-idx3-ubyte", struct.pack(">4I", 0x803, 2**31, 999, 999))
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 99)})
    with pytest.raises(wr.InputError, match="header claims"):
        wr.load(tmp_path / "x.npy", Y)


@pytest.mark.parametrize("suffix", ["npz", "npy", "parquet", "xlsx", "mat", "csv", "zip"])
def test_junk_is_refused(suffix, tmp_path):
    (tmp_path / f"d.{suffix}").write_bytes(X.tobytes())
    with pytest.raises(wr.InputError, match=f"d.{suffix}"):
        wr.load(tmp_path / f"d.{suffix}", Y)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("dataset_dict.json", b"{"),
        ("dataset_dict.json", b'{"splits": []}'),
        ("dataset_dict.json", b'{"splits": ["../train"]}'),
        ("dataset_dict.json", b'{"splits": ["absent"]}'),
        ("train/state.json", b"[]"),
        ("train/state.json", b'{"_data_files": [{"filename": "absent.arrow"}]}'),
        ("train/data-00000-of-00001.arrow", b"\xff" * 99),
    ],
)
def test_a_damaged_saved_dataset_is_refused(name, content, tmp_path):
    formats.saved_dataset(tmp_path / "train", X, Y, ["a", "b"])
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["train"]}')
    assert len(wr.load(tmp_path)) == 4
    (tmp_path / name).write_bytes(content)
    with pytest.raises(wr.InputError, match=r"damaged|incomplete"):
        wr.load(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("content", [b"", X.tobytes()], ids=["empty", "junk"])
def test_damaged_metadata_is_refused(suffix, content, tmp_path):
    (tmp_path / "a.png").write_bytes(formats.png(X[0]))
    (tmp_path / f"metadata.{suffix}").write_bytes(content)
    with pytest.raises(wr.InputError, match=f"metadata.{suffix}"):
        wr.load(tmp_path)


@pytest.mark.parametrize(
    "change", [{"indices": [0, 1, 2, 10**9]}, {"indptr": [0, 9, 2, 3, 4]}, {"format": "odd"}, {"shape": ["a", "b"]}]
)
def test_a_damaged_sparse_matrix_is_refused(change, tmp_path):
    whole = {"format": "csr", "shape": [4, 4], "data": np.ones(4), "indices": range(4), "indptr": range(5)}
    np.savez(tmp_path / "x.npz", **whole | change)
    with pytest.raises(wr.InputError, match="damaged"):
        wr.load(tmp_path / "x.npz", Y)
