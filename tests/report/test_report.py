import csv
import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wiggleroom as wr
from tests.cases import blobs
from tests.data import formats
from wiggleroom.display.drawing import MOST_MAPPED, class_map, styled
from wiggleroom.report.page import all_figures
from wiggleroom.results.result import result_of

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
        expected = "answers suspects copies against outliers margins ceiling details hulls perception held-out notes"
        assert sections == expected.split()
        page.eval_on_selector_all("details", "all => all.forEach(fold => fold.open = true)")
        assert all(label in page.inner_text("body") for label in HOSTILE) and not page.query_selector("script, i")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.eval_on_selector_all("td", "all => all.every(cell => cell.getBoundingClientRect().right <= 390)")
        assert events == [address]
        check_links(page)
        check_dark_scheme(page)


def check_links(page):
    """Every link brings the section that it names to the top, and every finding has one."""
    landings = page.eval_on_selector_all(
        "a",
        """all => all.map(link => {
            link.click();
            return [link.innerText, document.elementFromPoint(100, 5).closest("section").querySelector("h2").innerText];
        })""",
    )
    assert len(landings) > 15 and all(name == heading for name, heading in landings)
    findings = page.eval_on_selector_all(
        ".verdict > div", "all => all.map(line => [...line.querySelectorAll('h3, a')].map(part => part.innerText))"
    )
    assert all(links == [topic] or (topic == "Fine" and links) for topic, *links in findings)


def check_dark_scheme(page):
    def brightness():
        return np.median(Image.open(io.BytesIO(page.locator("#figure-ceiling-l2").screenshot())).convert("L"))

    assert brightness() > 240
    page.emulate_media(color_scheme="dark")
    assert brightness() < 40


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
    assert all(f'<section id="{target}">' in page for target in re.findall(r'href="#(.+?)"', page))


def section(page, name):
    return " ".join(re.sub(r"<.*?>", " ", page.split(f'<section id="{name}">')[1].split("</section>")[0]).split())


def test_a_table_shows_rows_lists_duplicates_and_names_each_tiles_samples(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 14)).round(3)).add_prefix("size ")
    table.iloc[[1, 12]] = table.iloc[[0, 10]].to_numpy()
    table = table.assign(id=[f"s{row}" for row in range(40)], label=["a", "b"] * 20, note="seen twice")
    result = wr.audit(table, show_column="note", only="labels,ceiling")
    page = wr.write_report(result, tmp_path / "r.html").read_text()
    worst = result.suspects["index"][2]
    suspects = section(page, "suspects")
    assert all(f"size {column} {table.iloc[worst, column]:g} " in suspects for column in range(14))
    assert "seen twice" in suspects
    assert "s0, s1 a, b 2 identical samples, with different labels s10, s12 a 2 identical" in section(page, "copies")
    least = result.summary["without_conflicts"]["l2"]["min_distance"] / 2
    tiles = section(page, "ceiling")
    assert "L2: room for 100% below ε = 0 on all 40 samples, with the 2 conflicting duplicates" in tiles
    shown = re.search(r"L2: room for 100% below ε = (\S+) on 38 samples, without the 2 conflicting duplicates", tiles)
    assert 0.999 * least < float(shown[1]) <= least


@pytest.mark.parametrize("name", ["{}", "class {}", "Passeriformes Parulidae Setophaga species {}", "{} WWW wide" * 6])
def test_a_maps_labels_differ_fit_and_keep_apart(name):
    names = [name.replace("{}", str(100 + number)) for number in range(MOST_MAPPED)]
    with styled():
        figure = class_map("Map", np.eye(MOST_MAPPED), names, "YlOrRd", ("class", "class"))
        figure.draw_without_rendering()
    for labels in (figure.axes[0].get_xticklabels(), figure.axes[0].get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len({label.get_text() for label in labels}) == MOST_MAPPED
        assert all(box.x0 >= 0 and box.y0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)


def test_data_with_no_room_at_all_still_draws(tmp_path):
    result = wr.audit(np.zeros((4, 3, 3)), [0, 1, 0, 1])
    assert result.summary["without_conflicts"] is None
    page = wr.write_report(result, tmp_path / "r.html").read_text()
    assert "which makes every least distance 0" in page and "Distance to another class: every value is 0." in page
    drawn = re.findall(r'<img id="figure-(.+?)"', page)
    assert not {"densities", "ratios", "margins-l2"} & set(drawn)
    assert not re.search(r"(?<![\d.,])1 (sample|group|label|pair|step|row|note|conflict)s", page + repr(result))


def test_a_named_data_sets_findings_name_its_classes(fashion, tmp_path):
    result = wr.audit(fashion, split="test", exclude="300-9999", only="labels")
    assert result.summary["data"]["class_names"]["6"] == "Shirt" and set(result.samples["label"]) == set("0123456789")
    page = wr.write_report(result, tmp_path / "r.html").read_text()
    assert "Shirt (6)" in page and "Coat (4)" in page
    suspects = result.suspects
    assert set(suspects["label_name"][suspects["label"] == "4"]) == {"Coat"}
    relabelled = wr.audit(fashion, np.arange(10000) % 10, split="test", exclude="50-9999", only="linf")
    assert "class_names" not in relabelled.summary["data"]


@pytest.mark.parametrize("classes", [4, 24])
def test_close_classes_shows_the_classes_that_it_names(classes, tmp_path):
    random = np.random.default_rng(0)
    y = np.arange(20 * classes) % classes
    x = 30 * np.eye(classes)[np.where(y == classes - 1, y - 1, y)] + random.normal(size=(len(y), classes))
    x[: classes - 2] = random.normal(0, 0.01, (classes - 2, classes)) + 99  # The closest samples are of other classes.
    result = wr.audit(x, [f"kind{label:02}" for label in y], only="labels,hull", quiet=True)
    page = wr.write_report(result, tmp_path / "r.html").read_text()
    named = re.search(r"Hardest to tell apart: (\w+) and (\w+)", page).groups()
    card = page.split('<section id="margins">')[1].split("<figure>")[1]
    assert set(named) == {f"kind{classes - 1:02}", f"kind{classes - 2:02}"}
    assert tuple(re.findall(r"kind\d\d", card)) == named and "feature 0" in card
    assert set(named) <= {label.get_text().split()[0] for label in map_of(result).get_yticklabels()}


def map_of(result):
    return all_figures(result_of(result))["margins-l2"].axes[0]


BROKEN_WORDS = """() => [...document.querySelectorAll("td, th")].flatMap(cell => {
    const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), broken = [];
    while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\S+/g)) {
        const range = new Range();
        range.setStart(walker.currentNode, word.index);
        range.setEnd(walker.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1 && word[0].length <= 20) broken.push(word[0]);
    }
    return broken;
})"""


def test_the_next_step_is_on_the_first_screen_and_no_cell_breaks_within_a_word(browser, tmp_path):
    x, y = blobs(90, 4, 3)
    table = pd.DataFrame(x * -1e-5 / 3).add_prefix("concave_points_").assign(label=[f"misclassified{one}" for one in y])
    result = wr.audit(table, only="labels,ceiling,hull", epsilon=[f"l2:{size}e-7" for size in range(1, 30)], quiet=True)
    address = wr.write_report(result, tmp_path / "r.html").as_uri()
    for width in (1280, 390):
        with browser.new_page(viewport={"width": width, "height": 800}) as page:
            page.goto(address)
            step, verdict = (page.locator(name).bounding_box() for name in (".next", ".verdict"))
            assert width < 1280 or step["y"] + step["height"] <= 800 < verdict["y"] + verdict["height"]
            page.eval_on_selector_all("details", "all => all.forEach(fold => fold.open = true)")
            assert page.evaluate(BROKEN_WORDS) == []
            assert page.evaluate("document.documentElement.scrollWidth") == width


def test_raw_pixels_get_the_same_next_step_on_the_page_as_in_the_terminal(command, tmp_path, monkeypatch):
    monkeypatch.setattr("wiggleroom.report.verdict.wants_embedding", lambda _: True)
    pixels = np.random.default_rng(0).integers(0, 256, (60, 8, 8), np.uint8)
    root = formats.class_folders(tmp_path / "photos", pixels, np.array(["ant", "bee"] * 30))
    step = command("audit", root, "--only", "labels", "--out", "out")[1].splitlines()[-1]
    page = (tmp_path / "out" / "report.html").read_text()
    assert all("wiggleroom audit photos --embed auto --out" in text for text in (step, page))
    assert tmp_path.name not in page
