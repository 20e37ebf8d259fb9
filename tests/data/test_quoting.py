"""Quotation marks that are text, beside those that enclose cells."""

import csv
import gzip
import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from wiggleroom.data.reading import Reading
from wiggleroom.formats.tables import read_table
from wiggleroom.options.reading import ReadingOptions

MARKS = {
    "two that pair up": {10: '"{}', 30: '{} 12"'},
    "two in neighbouring rows": {10: '"{}', 11: '{} 12"'},
    "one": {10: '"{}'},
    "one in the first row": {0: '"{}'},
    "one in the last row": {299: '"{}'},
    "two that open": {250: '"{}', 270: '"{}'},
}
ONLY_IN_TSV = {"a quoted word": {5: '"Hi" {}', 6: '"{}"', 7: '{}, ""so""'}}


def read(path):
    return read_table(path, Reading(ReadingOptions()))


def unquoted(path, marks, separator, label_first):
    texts = [marks.get(row, "{}").format(f"Order {row} came without the shelf") for row in range(300)]
    rows = [["text", "label"], *([text, "ab"[row % 2]] for row, text in enumerate(texts))]
    rows = [row[::-1] for row in rows] if label_first else rows
    path.write_text("".join(separator.join(row) + "\n" for row in rows))
    return rows[1:]


@pytest.mark.parametrize("label_first", [False, True])
@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize("case", MARKS | ONLY_IN_TSV)
def test_quotes_that_are_text_stay_and_lose_no_row(case, separator, label_first, tmp_path):
    rows = unquoted(tmp_path / "t.tsv", (MARKS | ONLY_IN_TSV)[case], separator, label_first)
    table = read(tmp_path / "t.tsv")
    assert table.frame.to_numpy().tolist() == rows and not table.placement.quoted


def test_quotes_that_would_join_two_cells_of_a_row_are_text(tmp_path):
    rows = [[f"claim {row}", f"premise {row}", "ab"[row % 2]] for row in range(20)]
    rows[4][:2] = '"Go on', 'he said, go on"'
    (tmp_path / "t.tsv").write_text("".join("\t".join(row) + "\n" for row in [["p", "q", "label"], *rows]))
    assert read(tmp_path / "t.tsv").frame.to_numpy().tolist() == rows


@pytest.mark.parametrize("label_first", [False, True])
@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("case", MARKS)
def test_a_stray_quote_in_a_csv_is_refused_with_its_line(case, separator, label_first, tmp_path):
    unquoted(tmp_path / "t.csv", MARKS[case], separator, label_first)
    with pytest.raises(wr.InputError, match=f"quote .*line {min(MARKS[case]) + 2} of .*double the mark"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("separator", ",\t")
def test_stray_quotes_among_real_ones_are_refused(separator, tmp_path):
    marks = {3: f'"{{}}{separator} and\nmore{separator}{separator}"', 10: '"{}', 30: '{} 12"'}
    unquoted(tmp_path / "t.csv", marks, separator, False)
    with pytest.raises(wr.InputError, match=r"line 13 .* joins 21 lines"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("separator", ",\t;|")
def test_what_pandas_quoted_reads_back_cell_for_cell(separator, tmp_path):
    draw = random.Random(0)
    pieces = ["word", "so on", " ", '"', "\n", separator, separator, f'{separator} "']
    for _ in range(60):
        texts = [f"Row {row} of ours" for row in range(24)]
        for row in draw.sample(range(24), draw.choice([1, 1, 2, 12])):
            texts[row] = "".join([*draw.choices(pieces, k=draw.randint(1, 6)), "end"])
        frame = pd.DataFrame({"text": texts, "label": ["ham", "spam"] * 12, "n": list(map(str, range(24)))})
        frame = frame[draw.sample(["text", "label", "n"][: (width := draw.choice([2, 3]))], width)]
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        frame.to_csv(tmp_path / "t.csv", sep=separator, index=False, quoting=quoting)
        assert read(tmp_path / "t.csv").frame.to_numpy().tolist() == frame.to_numpy().tolist()


@pytest.mark.parametrize("separator", ",\t")
def test_doubled_quotes_show_that_a_cell_which_looks_like_rows_is_one(separator, tmp_path):
    frame = pd.DataFrame({"label": ["ham", "spam"] * 10, "text": [f"Message {row}" for row in range(20)]})
    frame.loc[4, "text"] = f'One\nham{separator}"Two"\nspam{separator}Three'
    frame.to_csv(tmp_path / "t.tsv", sep=separator, index=False)
    assert read(tmp_path / "t.tsv").frame.to_numpy().tolist() == frame.to_numpy().tolist()


def test_the_sms_collection_has_every_row():
    path = Path(os.environ.get("WIGGLEROOM_TEST_DATA", "absent")) / "sms.tsv.gz"
    if not path.exists():
        pytest.skip("WIGGLEROOM_TEST_DATA has no sms.tsv.gz")
    rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().rstrip("\n").split("\n")]
    assert read(path).frame.to_numpy().tolist() == rows
    data = wr.load(path, embed=lambda texts: np.array([[len(text), 1.0] for text in texts]), quiet=True)
    assert len(rows) == 5574 and data.y.tolist() == [label for label, _ in rows]
