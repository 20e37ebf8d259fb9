import datetime
import re
import shlex
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation

import wiggleroom as wr
from tests.cleaning.deciding import KEPT, decided, frame, round_trip


def save_book(path, change):
    """The samples stand in the rows 2 to 13 of the sheet `data`."""
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        frame().to_excel(writer, sheet_name="data", index=False)
        pd.DataFrame({"about": ["insects"]}).to_excel(writer, sheet_name="notes", index=False)
        change(writer.book)


def replace_in_sheet(path, number, pattern, text):
    """For what Excel saves and openpyxl cannot."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = f"xl/worksheets/sheet{number}.xml"
    parts[name], count = re.subn(pattern, text, parts[name])
    assert count
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_a_workbook_keeps_its_other_sheets_and_its_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": [0.5, datetime.datetime(2020, 2, 29, 8)]}).to_excel(
            book, sheet_name="notes", index=False
        )
        frame().to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Survey"
        book.sheets["data"].merge_cells("A1:D1")
        book.sheets["notes"].merge_cells("B1:B9")
        book.sheets["data"].auto_filter.ref = "B3:D15"
    replace_in_sheet(tmp_path / "t.xlsx", 1, rb"<v>0.5</v>", b"<v>0.30000000000000004</v>")
    round_trip(tmp_path / "t.xlsx", tmp_path / "clean.xlsx")
    notes, data = openpyxl.load_workbook(tmp_path / "clean.xlsx")
    assert (notes["A2"].value, notes["A3"].value) == (0.1 + 0.2, datetime.datetime(2020, 2, 29, 8))
    assert (data["A1"].value, data.max_row, data.auto_filter.ref) == ("Survey", 12, "B3:D12")
    assert (str(data.merged_cells), str(notes.merged_cells)) == ("A1:D1", "B1:B9")


@pytest.mark.parametrize("hidden", [(8,), (2, 3, 12)])
def test_a_row_takes_along_whether_it_is_hidden_and_its_looks(hidden, tmp_path):
    def change(book):
        sheet = book["data"]
        for row in hidden:
            sheet.row_dimensions[row].hidden = True
        sheet.row_dimensions[9].height = 40
        sheet["A9"].font, sheet["A9"].hyperlink = Font(bold=True), "#notes!A1"
        sheet.add_data_validation(DataValidation("list", formula1='"ant,bee,caterpillar"', sqref="B2:B1000"))

    save_book(tmp_path / "t.xlsx", change)
    round_trip(tmp_path / "t.xlsx", tmp_path / "clean.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "clean.xlsx")["data"]
    assert [sheet.row_dimensions[row].hidden for row in range(2, 14)] == [row + 2 in hidden for row in KEPT] + [
        False
    ] * 3
    assert (sheet.row_dimensions[7].height, sheet["A7"].font.b, sheet["A7"].hyperlink.target) == (40, True, "#notes!A1")
    assert len(sheet.data_validations) == 1


def test_the_empty_drawing_that_google_sheets_saves_is_no_obstacle(tmp_path):
    save_book(tmp_path / "t.xlsx", lambda book: None)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a") as archive:
        archive.writestr("xl/drawings/drawing1.xml", "<wsDr/>")
    round_trip(tmp_path / "t.xlsx", tmp_path / "clean.xlsx")


def add_chart(book):
    chart = BarChart()
    chart.add_data(Reference(book["data"], 1, 2, 1, 13))
    book["notes"].add_chart(chart)


def add_merged_names(book):
    book["data"]["D1"] = "site"
    for row in (2, 6, 10):
        book["data"][f"D{row}"] = f"site {row}"
        book["data"].merge_cells(f"D{row}:D{row + 3}")


FRAGILE = {
    "merged cells": add_merged_names,
    "formulas, as in D8 of 'data'": lambda book: book["data"].cell(8, 4, "=A8*2"),
    "formulas, as in B1 of 'notes'": lambda book: book["notes"].cell(1, 2, "=1+1"),
    "charts": add_chart,
    "comments": lambda book: setattr(book["data"]["A4"], "comment", Comment("odd", "Ann")),
    "named range": lambda book: book.defined_names.add(DefinedName("some", attr_text="data!$A$4:$A$9")),
    "a rule": lambda book: book["data"].add_data_validation(DataValidation("whole", sqref="A8:A9")),
}


@pytest.mark.parametrize("cause", FRAGILE)
def test_what_cannot_be_kept_is_refused_for_a_plain_table(cause, tmp_path, command):
    save_book(tmp_path / "t.xlsx", FRAGILE[cause])
    decided(tmp_path / "t.xlsx", tmp_path, **({"ignore_columns": "site"} if cause == "merged cells" else {}))
    status, _, errors = command("clean", "result", "--write", "my clean.xlsx", "--decisions")
    assert status == 2 and cause in errors and sorted(path.name for path in tmp_path.iterdir()) == ["result", "t.xlsx"]
    assert command(*shlex.split(errors.splitlines()[-1])[1:])[0] == 0
    expected = frame()
    expected.loc[3, "label"] = "caterpillar"
    found = pd.read_csv(tmp_path / "my clean.csv")
    pd.testing.assert_frame_equal(found[["a", "label", "b"]], expected.iloc[KEPT].reset_index(drop=True))
    if cause == "merged cells":
        assert found["site"].tolist() == [f"site {2 + row // 4 * 4}" for row in KEPT]


def test_the_plain_table_has_the_values_that_were_saved_with_formulas(tmp_path):
    frame().assign(twice=[f"={row}*2" for row in range(12)]).to_excel(tmp_path / "t.xlsx", index=False)
    saved = rb"<f>(\d+)\*2</f>(<v ?/>|<v></v>)"
    replace_in_sheet(
        tmp_path / "t.xlsx", 1, saved, lambda found: b"<f>%s*2</f><v>%d</v>" % (found[1], 2 * int(found[1]))
    )
    result = decided(tmp_path / "t.xlsx", tmp_path, ignore_columns="twice")
    with pytest.raises(wr.InputError, match=r"formulas.*write='.*clean\.csv'"):
        wr.clean(result, decisions=True, write=tmp_path / "clean.xlsx")
    wr.clean(result, decisions=True, write=tmp_path / "clean.csv")
    assert pd.read_csv(tmp_path / "clean.csv")["twice"].tolist() == [2 * row for row in KEPT]


def test_what_openpyxl_drops_in_silence_is_noticed(tmp_path):
    save_book(tmp_path / "t.xlsx", lambda book: None)
    sparkline = b'<extLst><ext uri="{05C60535-1F16-4fd2-B633-F4F36F0B64E0}"><sparkline/></ext></extLst></worksheet>'
    replace_in_sheet(tmp_path / "t.xlsx", 2, b"</worksheet>", sparkline)
    with pytest.raises(wr.InputError, match="the sheet 'notes'"):
        wr.clean(decided(tmp_path / "t.xlsx", tmp_path), decisions=True, write=tmp_path / "clean.xlsx")


@pytest.mark.parametrize("cell", ["XFD1048576", "A400000", "XFD90"])
def test_a_far_cell_is_refused_by_name(cell, tmp_path):
    save_book(tmp_path / "t.xlsx", lambda book: book["data"].__setitem__(cell, "x"))
    with pytest.raises(wr.InputError, match=f"a cell at {cell}, far from"):
        wr.load(tmp_path / "t.xlsx")


def test_a_far_cell_that_is_empty_or_on_another_sheet_does_no_harm(tmp_path):
    def change(book):
        book["data"]["XFD50000"].font = Font(bold=True)
        book["notes"]["XFD1048576"] = "x"

    save_book(tmp_path / "t.xlsx", change)
    round_trip(tmp_path / "t.xlsx", tmp_path / "clean.xlsx")
    assert openpyxl.load_workbook(tmp_path / "clean.xlsx")["notes"]["XFD1048576"].value == "x"
