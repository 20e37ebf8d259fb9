"""The page in a real browser."""

import errno
import json
import os

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.cases import blobs
from tests.review.driving import expect, on_disk, pick, press, settled, worst


def test_suspects_are_settled_by_keyboard_with_undo_and_outlive_a_reload(photos, serve, visit):
    page, suspects = visit(serve(photos)[1]), worst(photos)
    rows, likely = suspects["index"].tolist(), suspects["likely_label"].tolist()
    expect(page.locator("#sample-name")).to_have_text(suspects["id"].iloc[0])
    expect(page.locator(".evidence img")).to_have_count(8)
    page.wait_for_load_state("networkidle")
    assert all(image.evaluate("image => image.naturalWidth") == 8 for image in page.locator("img").all())
    press(page, "l", "d", "k")
    other = next(
        name for name in ("zero", "two", "three") if name not in suspects[["label", "likely_label"]].iloc[3].values
    )
    pick(page, "r", other)
    made = {rows[0]: ("relabel", likely[0]), rows[1]: ("drop", ""), rows[2]: ("keep", "")}
    assert on_disk(photos) == made | {rows[3]: ("relabel", other)}
    expect(page.locator("#yield")).to_contain_text("3 of your last 4 were really wrong")
    page.reload()
    expect(page.locator("#queue-labels")).to_contain_text("4 of")
    expect(page.locator("#sample-name")).to_have_text(suspects["id"].iloc[4])
    press(page, "u")
    assert on_disk(photos) == made
    expect(page.locator("#sample-name")).to_have_text(suspects["id"].iloc[3])
    press(page, "ArrowLeft")
    expect(page.locator(".facts")).to_contain_text("Kept")
    page.click("#key-d")
    settled(page)
    assert on_disk(photos)[rows[2]] == ("drop", "")


def test_groups_leaks_and_outliers_are_settled(photos, serve, visit):
    page, result = visit(serve(photos)[1]), wr.open_audit(photos)
    row_of = {name[-8:-4]: row for row, name in enumerate(result.samples["id"])}
    press(page, "2", "ArrowDown", "o")
    assert on_disk(photos) == dict(
        zip(sorted([row_of["0000"], row_of["0001"]]), [("drop", ""), ("keep", "")], strict=True)
    )
    expect(page.locator(".end")).to_contain_text("All decided")
    press(page, "3")
    expect(page.locator(".members .card")).to_have_count(3)
    press(page, "o", "4")
    expect(page.locator(".card.held img")).to_be_visible()
    press(page, "d", "5", "d")
    found = on_disk(photos)
    assert [found[row_of[name]][0] for name in ("0040", "0044", "0048", "0100", "0060")] == ["keep", *["drop"] * 4]


def test_a_pair_of_classes_is_settled_at_once(photos, serve, visit):
    page = visit(serve(photos)[1])
    queued = worst(photos).head(int(page.inner_text("#queue-labels small").split()[-1]))
    pair = set(queued[["label", "likely_label"]].value_counts().index[0])
    expected = queued[queued["label"].isin(pair) & queued["likely_label"].isin(pair)]
    for key, label in zip("fp", pair, strict=True):
        pick(page, key, label)
    press(page, "g")
    expect(page.locator(".grid .card")).to_have_count(len(expected))
    press(page, "w")
    page.locator(".grid .card").first.click()
    press(page, "l")
    assert len(expected) > 2
    assert on_disk(photos) == {row: ("relabel", label) for row, label in expected["likely_label"][1:].items()}
    press(page, "u")
    assert on_disk(photos) == {}


def test_a_second_tab_and_a_spreadsheet_lose_nothing(photos, serve, visit):
    address, rows = serve(photos)[1], worst(photos)["index"].tolist()
    first, second = visit(address), visit(address)
    press(first, "d")
    older = (photos / "decisions.csv").read_text()
    press(second, "5", "k")
    made = on_disk(photos)
    (photos / "decisions.csv").write_text(f"{older}{rows[-1]},,drop,\n1,,bin,\n")
    press(first, "k")
    expect(first.locator("#problems")).to_contain_text("1 line", timeout=10_000)
    first.click("#missing button >> text=Restore")
    settled(first)
    assert on_disk(photos) == made | {rows[-1]: ("drop", ""), 1: ("bin", ""), rows[1]: ("keep", "")} and len(made) == 2


def test_a_failed_save_is_said_at_once_and_nothing_is_shown_as_made(photos, serve, visit, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    server, address = serve(photos)
    page, suspects = visit(address), worst(photos)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        press(page, "d")
    expect(page.locator("#failure")).to_have_text("Not saved. No space left on device.")
    expect(page.locator("#queue-labels")).to_contain_text("0 of")
    press(page, "k")
    expect(page.locator("#failure")).to_be_hidden()
    server.shutdown()
    press(page, "d")
    expect(page.locator("#failure")).to_contain_text("Not saved. The server does not answer")
    expect(page.locator("#sample-name")).to_have_text(suspects["id"].iloc[1])
    assert on_disk(photos) == {suspects["index"].iloc[0]: ("keep", "")}


def test_hostile_text_stays_text_among_hundreds_of_classes_in_a_narrow_window(serve, visit, tmp_path):
    hostile = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
    x, y = blobs(900, 3, 300)
    names = np.array([f"={number} {hostile}" for number in range(300)])
    table = pd.DataFrame(x, [f"{hostile}{row}" for row in range(900)], [f"<b>{hostile}", "a" * 200, "c"])
    wr.audit(table.assign(label=names[y], said=hostile), show_column="said", only="labels", out=tmp_path, quiet=True)
    page = visit(serve(tmp_path)[1])
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("tbody th").nth(1)).to_have_text(f"<b>{hostile}")
    pick(page, "r", "=217 <img")
    assert list(on_disk(tmp_path).values()) == [("relabel", f"'{names[217]}")]
    for key in ("ArrowLeft", "g"):
        press(page, key)
        assert page.locator("body img, body script").count() == 0 and hostile in page.inner_text("#stage")
        for selector in ("html", "main"):
            assert page.locator(selector).evaluate("element => element.scrollWidth") <= 360


def test_embedded_texts_are_shown_as_texts(serve, visit, tmp_path):
    texts = [f"{'spam ' * (row % 2 + 1)}<i>number</i> {row}" for row in range(40)]

    def encoder(batch):
        return [[text.count("spam"), 1, int(text.split()[-1]) / 99] for text in batch]

    pd.DataFrame({"text": texts, "label": [1, *range(1, 40)]}).eval("label = label % 2").to_csv(
        tmp_path / "t.csv", index=False
    )
    wr.audit(tmp_path / "t.csv", embed=encoder, only="labels", out=tmp_path / "out", quiet=True)
    page = visit(serve(tmp_path / "out")[1])
    expect(page.locator(".subject .text")).to_have_text(texts[0])
    expect(page.locator(".evidence .text")).to_have_count(8)


def test_the_spot_check_gives_no_hint_and_counts_as_it_goes(photos, serve, visit):
    drawn = pd.read_csv(photos / "spot-check.csv")
    wr.decide(wr.open_audit(photos), drawn[1:2].assign(action="drop", about="outlier"))
    page = visit(serve(photos)[1])
    assert "%" not in page.inner_text(".facts") and "looks like" in page.inner_text(".facts").lower()  # raw pixels
    press(page, "6")
    for number, key in enumerate("kkd"):
        expect(page.locator("#sample-name")).to_have_text(drawn["id"][number])
        assert page.locator(".chip").count() == page.locator("#stage img").count() == 1
        assert page.locator("#key-l, .facts b").count() == 0
        press(page, key)
    expect(page.locator("#yield")).to_contain_text("Answer in order")
    wr.decide(wr.open_audit(photos), drawn[3:20].assign(action="keep"))
    page.reload()
    settled(page)
    press(page, "g", "n", "d")
    assert page.locator(".likely").count() == 0
    low, high = json.loads((photos / "summary.json").read_text())["labels"]["checked"]["interval"]
    expect(page.locator("#yield")).to_contain_text(f"counts 21 of its {len(drawn)} answers: {low} to {high} ")
    press(page, "u")
    expect(page.locator("#yield")).to_contain_text("counts 20 of")


@pytest.mark.parametrize("view", [(), ("g",)])
def test_what_is_left_is_reordered_and_the_screen_is_not(serve, connect, visit, tmp_path, view):
    random = np.random.default_rng(0)
    y = np.arange(900) % 2
    result = wr.audit(random.normal(size=(900, 3)) + y[:, None], y, only="labels", out=tmp_path, quiet=True)
    before = result.suspects["index"].tolist()
    link = connect(serve(tmp_path)[1])
    page = visit(link.address)
    press(page, *view)
    link.stall("learnt")
    wr.decide(result, pd.DataFrame({"index": range(0, 300, 2), "action": "drop"}).query("index not in @before"))
    with page.expect_request("**/learnt"):
        page.evaluate("window.dispatchEvent(new Event('focus'))")
    page.wait_for_selector("body[data-sight=seen]")
    page.keyboard.press("d")
    expect(page.locator("#status")).to_have_text("Saved: dropped")
    page.wait_for_selector("body[data-sight=seen]")
    shown = page.locator("#stage .id").all_inner_texts()
    link.flow()
    settled(page)
    assert page.locator("#stage .id").all_inner_texts() == shown
    on_screen = before[: 48 if view else 2]
    following = [row for row in result.suspects["index"] if row not in on_screen][:3]
    assert following != before[len(on_screen) :][:3] and pd.read_csv(tmp_path / "suspects.csv")["decided"].count() > 99
    link.stall("learnt")
    page.keyboard.press("k")
    expect(page.locator("#status")).to_have_text("Saved: kept")
    assert on_disk(tmp_path)[before[1]] == ("keep", "")
    if not view:
        expect(page.locator("#sample-name")).to_have_text(f"row {following[0]}")
