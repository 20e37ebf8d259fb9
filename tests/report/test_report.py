import csv
import shutil

import numpy as np
import pytest

import wiggleroom as wr
from tests.cases import blobs
from tests.data import formats

HOSTILE = ["<script>alert(1)<", "=1+1", "$\\frac{$", "_<img src=x onerror=alert(2)>"]


@pytest.fixture
def hostile(digits, tmp_path):
    x, y = (digits[0][:80] * 255).astype(np.uint8), np.array(HOSTILE)[digits[1][:80] % 4]
    x[1] = x[0]
    root = formats.class_folders(tmp_path / "<b>data", x, y)
    (root / "=1+1" / "<i>broken.png").touch()
    return wr.audit(root, against=(x[:9], y[:9]), epsilon="l2:1", out=tmp_path / "out")


def test_the_page_works_offline_and_hostile_labels_stay_text(hostile, browser, tmp_path):
    shutil.rmtree(tmp_path / "<b>data")  # The report needs only the result folder.
    address, events = wr.write_report(wr.open_audit(tmp_path / "out"), tmp_path / "r.html").as_uri(), []
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.goto(address)
        sections = page.eval_on_selector_all("section", "all => all.map(section => section.id)")
        assert sections == [
            "answers",
            "suspects",
            "copies",
            "outliers",
            "against",
            "ceiling",
            "hulls",
            "margins",
            "perception",
            "notes",
        ]
        assert all(label in page.inner_text("body") for label in HOSTILE) and not page.query_selector("script, i")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert events == [address]


def test_formulas_stay_text_in_csv_and_still_exclude(hostile, command, tmp_path):
    assert command("clean", tmp_path / "out", "--suspects", 80)[0] == 0
    for name in ("suspects.csv", "drop.csv"):
        cells = [cell for row in csv.reader((tmp_path / "out" / name).read_text().splitlines()) for cell in row]
        assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)
    command("clean", tmp_path / "out", "--suspects", 30)
    assert len(wr.load(tmp_path / "<b>data", exclude=tmp_path / "out" / "drop.csv")) == 50
    assert "<script>" not in hostile._repr_html_() and "Hull margin" in hostile._repr_html_()


@pytest.mark.parametrize("only", [None, "hull", "linf", "ceiling"])
def test_a_table_gets_tables_for_any_parts(only, tmp_path):
    page = wr.write_report(wr.audit(*blobs(400, 5, 40), only=only), tmp_path / "r.html").read_text()
    assert "image/png" not in page and "<table>" in page and ("Hull margins" in page) == (only in (None, "hull"))


def test_data_with_no_room_at_all_still_draws(tmp_path):
    result = wr.audit(np.zeros((4, 3, 3)), [0, 1, 0, 1])
    assert result.summary["without_conflicts"] is None
    assert "Conflicting duplicates" in wr.write_report(result, tmp_path / "r.html").read_text()


def test_a_named_data_sets_findings_name_its_classes(fashion, tmp_path):
    result = wr.audit(fashion, split="test", exclude="300-9999", only="labels")
    assert result.summary["data"]["class_names"]["6"] == "Shirt" and set(result.samples["label"]) == set("0123456789")
    page = wr.write_report(result, tmp_path / "r.html").read_text()
    assert "Shirt (6)" in page and "Coat (4)" in page
    suspects = result.suspects
    assert set(suspects["label_name"][suspects["label"] == "4"]) == {"Coat"}
    relabelled = wr.audit(fashion, np.arange(10000) % 10, split="test", exclude="50-9999", only="linf")
    assert "class_names" not in relabelled.summary["data"]
