import struct

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import wiggleroom as wr
from tests.cleaning.deciding import CODES, KEPT, NAMES, X, decided, round_trip


@pytest.mark.parametrize("labels", [CODES.astype(">i2"), np.eye(3, dtype="f2")[CODES], NAMES[CODES]])
def test_npz_keeps_its_keys_and_types(labels, tmp_path):
    members = {"x_train": X.astype("i2"), "y_train": labels, "ids": np.arange(12), "x_test": X, "y_test": labels}
    np.savez_compressed(tmp_path / "d.npz", **members, version=3)
    round_trip(tmp_path / "d.npz", tmp_path / "clean.npz")
    with np.load(tmp_path / "clean.npz") as found:
        assert list(found) == [*members, "version"] and found["ids"].tolist() == KEPT and len(found["x_test"]) == 12
        assert found["x_train"].dtype == "i2" and found["y_train"].dtype == labels.dtype


def test_npy_and_sparse_come_with_their_labels(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    np.save(tmp_path / "y.npy", CODES)
    round_trip(
        tmp_path / "x.npy", tmp_path / "c.npy", labels=tmp_path / "y.npy", labels_after=tmp_path / "c-labels.npy"
    )
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.coo_array(X))
    (tmp_path / "y.txt").write_text("\n".join(NAMES[CODES]))
    target = tmp_path / "other" / "c.npz"
    round_trip(tmp_path / "x.npz", target, labels=tmp_path / "y.txt", labels_after=target.with_name("c-labels.txt"))
    assert scipy.sparse.load_npz(target).format == "coo"


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_matrix_keeps_its_further_keys(form, tmp_path):
    scipy.sparse.save_npz(tmp_path / "plain.npz", scipy.sparse.csr_matrix(X * (X > 50)).asformat(form))
    members = {"vocabulary": np.array(["ant", "bee"]), **np.load(tmp_path / "plain.npz"), "ids": np.arange(100, 112)}
    np.savez(tmp_path / "x.npz", **members)
    np.save(tmp_path / "y.npy", CODES)
    wr.clean(decided(tmp_path / "x.npz", tmp_path, labels=tmp_path / "y.npy"), decisions=True, write=tmp_path / "c.npz")
    found, matrix = np.load(tmp_path / "c.npz"), scipy.sparse.load_npz(tmp_path / "c.npz")
    assert list(found) == list(members) and found["vocabulary"].tolist() == ["ant", "bee"]
    assert (found["ids"] - 100).tolist() == KEPT and matrix.format == form
    np.testing.assert_array_equal(matrix.toarray(), (X * (X > 50))[KEPT], strict=True)


def test_the_names_of_as_many_columns_as_there_are_rows_stay(tmp_path):
    np.savez(tmp_path / "d.npz", x=np.tile(X, 6), y=CODES, feature_names=list("abcdefghijkl"))
    round_trip(tmp_path / "d.npz", tmp_path / "clean.npz")
    assert "".join(np.load(tmp_path / "clean.npz")["feature_names"]) == "abcdefghijkl"


def test_idx(tmp_path):
    (tmp_path / "idx").mkdir()
    (tmp_path / "idx/train-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 0x803, 12, 1, 2) + X.astype("u1").tobytes()
    )
    (tmp_path / "idx/train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 12) + CODES.astype("u1").tobytes())
    round_trip(tmp_path / "idx", tmp_path / "clean")


def test_a_format_that_cannot_be_written_becomes_npz(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3, 12), np.uint8)
    scipy.io.savemat(tmp_path / "d.mat", {"X": pixels, "y": CODES[:, None] + 1})
    assert ".npz file" in round_trip(tmp_path / "d.mat", tmp_path / "clean.npz")["notes"][0]
    with pytest.raises(wr.InputError, match=r"clean2\.npz"):
        wr.clean(wr.open_audit(tmp_path / "result"), decisions=True, write=tmp_path / "clean2.mat")


def test_cifar_batches_become_an_npz_file(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 3072), np.uint8)
    (tmp_path / "batches").mkdir()
    np.column_stack([CODES.astype(np.uint8), pixels]).tofile(tmp_path / "batches" / "data_batch_1.bin")
    assert ".npz file" in round_trip(tmp_path / "batches", tmp_path / "clean.npz")["notes"][0]


def test_arrays_from_memory_keep_their_layout(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (12, 3, 5, 6), np.uint8)
    x, y, rows = wr.cleaned(decided(images, tmp_path, labels=CODES), decisions=True)
    np.testing.assert_array_equal(x, images[KEPT], strict=True)
    assert (y.tolist(), rows.tolist()) == ([1, 2, 2, 1, 0, 1, 2, 0, 1], KEPT)


def test_arrays_that_are_given_again_come_back_unscaled(tmp_path):
    decided(X, tmp_path, labels=CODES, standardize=True)
    found = wr.cleaned(wr.open_audit(tmp_path / "result", data=X), decisions=True)
    np.testing.assert_array_equal(found.x, X[KEPT], strict=True)
    with pytest.raises(wr.InputError, match="has changed"):
        wr.cleaned(wr.open_audit(tmp_path / "result", data=X[::-1]), decisions=True)
