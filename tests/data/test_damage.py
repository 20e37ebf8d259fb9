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


@pytest.mark.parametrize("name", FILES)
@quick
@given(data=st.data())
def test_truncated_files_are_refused(name, tmp_path_factory, data):
    cut = data.draw(st.integers(0, len(FILES[name]) - 1).filter(lambda size: size != 3 * 3073))  # Three whole records
    with pytest.raises(wr.InputError):
        load(tmp_path_factory.mktemp("cut"), name, FILES[name][:cut])


@pytest.mark.parametrize("name", FILES)
@quick
@given(changes=st.lists(st.tuples(st.integers(-60, 190), st.integers(0, 255)), min_size=1, max_size=4))
def test_altered_files_load_or_are_refused(name, tmp_path_factory, changes):
    content = bytearray(FILES[name])
    for place, value in changes:
        content[place] = value
    with contextlib.suppress(wr.InputError):
        assert len(load(tmp_path_factory.mktemp("altered"), name, bytes(content))) == 4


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
