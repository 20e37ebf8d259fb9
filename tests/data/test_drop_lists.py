import csv
import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wiggleroom as wr
from wiggleroom._core.spreadsheet import to_csv

X = np.random.default_rng(0).integers(0, 256, (12, 6, 6), np.uint8)
X[[4, 9]] = X[[0, 7]]
Y = np.repeat(["01", "02"], 6)
TABLE = pd.DataFrame(X[:, 0, :3], columns=["a", "b", "c"]).assign(label=Y)
KEPT = [0, 1, 2, 3, 5, 6, 7, 8, 10, 11]
WITHIN_CLASSES = [1, 2, 3, 4, 5, 0, 7, 8, 9, 10, 11, 6]
REFUSED = "made for other data"


def drops_of(*data, **options):
    return wr.clean(wr.audit(*data, only="labels", quiet=True, **options), duplicates=True)


@pytest.fixture
def drop_file(command, tmp_path):
    TABLE.to_csv("t.csv", index=False)
    assert command("audit", "t.csv", "--only", "labels", "--no-report", "--out", "out")[0] == 0
    assert command("clean", "out", "--duplicates")[0] == 0
    return tmp_path / "out" / "drop.csv"


def test_a_file_for_shuffled_data_is_refused(drop_file):
    assert drop_file.read_text().startswith("index,id,label,reason\n4,4,01,")
    for options in ({}, {"standardize": True}, {"ignore_columns": "a"}, {"rename_labels": "01=one"}):
        assert wr.load("t.csv", exclude=drop_file, **options).rows.tolist() == KEPT
    TABLE.iloc[WITHIN_CLASSES].to_csv("t.csv", index=False)
    with pytest.raises(wr.InputError, match=f"{REFUSED}.*rows 4, 9"):
        wr.load("t.csv", exclude=drop_file)


def test_a_list_that_a_spreadsheet_saved_with_edits_works(drop_file):
    drop_file.write_bytes("\ufeffindex;id;label;reason\r\n9;9;2;duplicate\r\n;1;;\r\n2;2;1;blur\r\n;;;\r\n".encode())
    assert wr.load("t.csv", exclude=drop_file).rows.tolist() == [0, 3, 4, 5, 6, 7, 8, 10, 11]


def test_a_damaged_record_is_named(drop_file):
    drop_file.with_name("drop.csv.check").write_text("{")
    with pytest.raises(wr.InputError, match=r"drop\.csv\.check cannot be read"):
        wr.load("t.csv", exclude=drop_file)


@pytest.mark.parametrize("line", ["4,4,02,duplicate", "3,4,01,duplicate"])
def test_a_list_with_no_record_is_checked_by_what_it_holds(line, tmp_path):
    (tmp_path / "drop.csv").write_text(f"index,id,label,reason\n{line}\n")
    with pytest.raises(wr.InputError, match=REFUSED):
        wr.load(X, Y, exclude=tmp_path / "drop.csv")


@pytest.mark.parametrize("made_with", [{}, {"size": 4}, {"standardize": True, "unit_norm": True}])
@pytest.mark.parametrize("as_samples", [np.asarray, lambda x: x / 7, lambda x: list(map(Image.fromarray, x))])
def test_a_frame_works_with_other_options_but_not_other_samples(made_with, as_samples):
    drops = drops_of(as_samples(X), Y, **made_with)
    for options in ({}, {"size": 3}, {"standardize": True}):
        assert wr.load(as_samples(X), Y, exclude=drops, **options).rows.tolist() == KEPT
    for other in (X[WITHIN_CLASSES], X[:, :, ::-1]):
        with pytest.raises(wr.InputError, match=REFUSED):
            wr.load(as_samples(other), Y, exclude=drops[:1])
    assert len(wr.load(as_samples(X[WITHIN_CLASSES]), Y, exclude=drops["index"])) == 10


@pytest.mark.parametrize("ids", [list("abcdefghijkl"), range(12), range(1, 13)])
def test_real_ids_work_after_a_shuffle(ids):
    table = TABLE.assign(id=ids)
    kept = wr.load(table[::-1].reset_index(drop=True), exclude=drops_of(table)).ids
    assert kept.tolist() == [str(ids[row]) for row in reversed(KEPT)]


@pytest.mark.parametrize("text", ["a\r=1+2", "a\n=1+2", "a\r\n=1+2", " a ", 'a,"b";\tc', "=1+2", "'=1+2"])
def test_text_stays_one_cell_and_is_read_back(text, tmp_path):
    written = to_csv(pd.DataFrame({"index": [0], "id": [text], "label": [text], "reason": ["duplicate"]}))
    _, row = csv.reader(io.StringIO(written, newline=""))
    assert len(row) == 4 and row[1].endswith(text) and not any(cell.startswith("=") for cell in row)
    (tmp_path / "drop.csv").write_bytes(written.encode())
    others = [name for name in ("a\r=1+2", "a\n=1+2", "=1+2", "'=1+2", *"bcdefghi") if name != text]
    table = TABLE.assign(id=[text, *others[:11]])
    assert wr.load(table, exclude=tmp_path / "drop.csv").rows.tolist() == list(range(1, 12))
