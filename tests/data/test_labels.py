import shlex
import unicodedata

import numpy as np
import pytest

import wiggleroom as wr
from tests.data import formats
from wiggleroom.data.dataset import data_of
from wiggleroom.formats.cells import Untyped
from wiggleroom.models.loading.outputs import given_labels

X = np.random.default_rng(0).random((12, 3))
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 4, 4), np.uint8)


def cycled(names):
    return [names[row % len(names)] for row in range(12)]


def notes(data):
    return " ".join(map(str, data.notes))


@pytest.mark.parametrize("names", [("1.1", "1.10", "2.1"), ("1E2", "10E1"), ("01", "1", "1.0")])
def test_text_stays_text(names, tmp_path):
    assert wr.load(X, cycled(names)).y.tolist() == cycled(names)
    assert set(wr.load(formats.class_folders(tmp_path, PIXELS, cycled(names))).classes) == set(names)


@pytest.mark.parametrize("names", [("1.1", "1.10", "2.1"), ("1E2", "10E1", "7")])
def test_untyped_codes_are_kept_apart_with_a_warning(names):
    data = wr.load(X, Untyped(cycled(names)))
    assert data.y.tolist() == cycled(names) and "kept apart" in notes(data)
    assert wr.load(X, Untyped(cycled(names[1:]))).y.tolist() == cycled(names[1:])


@pytest.mark.parametrize("one", ["1.0", "+1", "1.000000000000000000e+00"])
def test_untyped_numbers_are_one_class(one):
    merged = wr.load(X, Untyped(cycled(["1", one, "2"])))
    assert merged.classes == ("1", "2") and f"one label: '1' and '{one}'" in notes(merged)
    alone = wr.load(X, Untyped(cycled([one, "1.200000000000000000e+01"])))
    assert alone.classes == ("1", "12") and not alone.notes


@pytest.mark.parametrize("name", ["café", "한글"])
def test_unicode_forms_are_one_class(name):
    decomposed = unicodedata.normalize("NFD", name)
    data = wr.load(X, cycled([name, decomposed, "a"]))
    assert data.classes == ("a", name) and ascii(decomposed) in notes(data)
    assert given_labels(f"{decomposed},a", data_of(data)) == [name, "a"]
    result = wr.audit(X, cycled([name, "a"]), against=(X + 0.01, cycled([decomposed, "a"])), only="labels", quiet=True)
    assert "lacks" not in " ".join(result.summary["notes"])
    assert set(wr.clean(result, suspects=12, protect=decomposed)["label"]) <= {"a"}


@pytest.mark.parametrize(
    "names", [("setosa", "setosa."), (">50K", ">50K."), ("cat", "\uff43\uff41\uff54"), ("a b", "AB"), ("01", "1")]
)
def test_near_twins_get_a_warning(names):
    data = wr.load(X, cycled(names))
    assert len(data.classes) == 2 and "kept apart" in notes(data)


@pytest.mark.parametrize(
    "names", [("C", "C++", "C#"), ("-1", "1"), ("<=50K", ">50K"), (",", ":"), ("1.5", "15"), ("A", "A-", "A+")]
)
def test_other_labels_get_none(names):
    assert "kept apart" not in notes(wr.load(X, cycled(names)))


@pytest.mark.parametrize("name", ["null", "NULL"])
def test_null_is_a_class(name):
    data = wr.load(X, cycled([name, "effect"]))
    assert name in data.classes and f"'{name}' is taken as a class" in notes(data)


@pytest.mark.parametrize(
    ("names", "renames", "expected"),
    [
        (["a", "b", "c"], "c=a", ["a", "b", "a"]),
        (["a", "b"], ["a=b", "b=a"], ["b", "a"]),
        (["<=50K.", ">50K"], "<=50K.=<=50K", ["<=50K", ">50K"]),
        (["k", "k=1", "z"], "k=1=z", ["k", "z", "z"]),
        ([0.0, 1.0], {0: "no", 1.0: "yes"}, ["no", "yes"]),
    ],
)
def test_renaming(names, renames, expected):
    data = wr.load(X, cycled(names), rename_labels=renames)
    assert data.y.tolist() == cycled(expected) and "Renamed" in notes(data)


def test_renamed_classes_keep_their_order(tmp_path):
    path = formats.hugging_face(tmp_path / "train.parquet", PIXELS, cycled([0, 1]), ["dog", "cafe\u0301"])
    assert wr.load(path, rename_labels="dog=wolf").classes == ("wolf", "café")


def test_a_rename_that_matches_nothing_gets_a_note():
    assert "'c=a' matches no label" in notes(wr.load(X, cycled("ab"), rename_labels="c=a"))


@pytest.mark.parametrize("renames", ["a", "a=", "=a", 3, {"a": None}, ["a=x", "a=y"]])
def test_bad_renames_are_refused(renames):
    with pytest.raises(wr.InputError, match=r"rename.labels"):
        wr.load(X, cycled("ab"), rename_labels=renames)


@pytest.mark.parametrize(("held_names", "status"), [(("<=50K.", ">50K."), 2), (("<=50K", ">50k"), 0)])
def test_the_offered_renames_match_a_held_out_set(held_names, status, command, tmp_path):
    np.savez(tmp_path / "train.npz", x=X, y=cycled(["<=50K", ">50K"]))
    np.savez(tmp_path / "held.npz", x=X + 0.01, y=cycled(held_names))
    audit = ("audit", "train.npz", "--against", "held.npz", "--only", "labels", "--no-report", "--out")
    code, _, errors = command(*audit, "first")
    assert code == status
    said = errors if status else "\n".join(wr.open_audit("first").summary["notes"])
    offered = shlex.split(said.split("add: ")[1].splitlines()[0])
    assert command(*audit, "second", *offered)[0] == 0
    assert wr.open_audit("second").against["label"].tolist() == cycled(["<=50K", ">50K"])


def test_text_matches_held_out_integers():
    result = wr.audit(X, cycled(["1", "2"]), against=(X + 0.01, cycled([1, 2])), only="labels", quiet=True)
    assert "lacks" not in " ".join(result.summary["notes"])
