"""A decision is for one question and for what was on screen, and replaces only what the page showed.

Every test runs in a browser, over a link that is slow and that some of them stall or cut.
"""

import shutil

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.review.driving import answers, expect, pick, press, rows_of, settled, worst


@pytest.fixture
def link(photos, serve, connect):
    return connect(serve(photos)[1])


@pytest.fixture
def page(link, visit):
    return visit(link.address)


def drops(folder, **rules):
    table = wr.clean(wr.open_audit(folder), decisions=True, quiet=True, **rules)
    return dict(zip(table["index"], table["reason"], strict=True))


def come_back_to(page):
    page.evaluate("window.dispatchEvent(new Event('focus'))")


def without_news(page):
    """A tab in the background does not ask what has changed."""
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    return page


@pytest.mark.parametrize(("key", "others"), [("o", "drop"), ("a", "keep")])
def test_settling_a_group_leaves_a_new_label(photos, page, key, others):
    first, *rest = rows_of(photos, 40, 44, 48)
    new = next(name for name in ("one", "two") if name != worst(photos)["label"][first])
    press(page, "3")
    pick(page, "r", new)
    press(page, key)
    settling = {(first, "copies"): "keep"} | {(row, "copies"): others for row in rest}
    assert answers(photos) == {(first, "label"): new} | settling
    cleaned = wr.cleaned(wr.open_audit(photos), decisions=True, quiet=True)
    assert cleaned.y[list(cleaned.rows).index(first)] == new


def test_a_new_label_that_answered_every_question_outlives_its_group(photos, link, visit):
    first, second, third = rows_of(photos, 40, 44, 48)
    new = next(name for name in ("one", "two") if name != worst(photos)["label"][first])
    (photos / "decisions.csv").write_text(f"index,action,label\n{first},relabel,{new}\n{second},drop,\n")
    page = visit(link.address)
    press(page, "3", "a")
    kept = [(first, "leak"), (first, "outlier"), (first, "copies"), (second, "copies"), (third, "copies")]
    assert answers(photos) == {(first, "label"): new} | dict.fromkeys(kept, "keep")
    press(page, "u")
    assert drops(photos) == {second: "decision"} and answers(photos)[first, "label"] == new


def test_keeping_a_sample_in_another_queue_does_not_settle_its_leak(photos, link, visit):
    (leak,) = rows_of(photos, 100)
    (photos / "decisions.csv").write_text(f"index,action,about\n{leak},keep,label\n")
    page = visit(link.address)
    expect(page.locator("#queue-leaks")).to_contain_text("0 of 1")
    assert drops(photos, leaks=True) == {leak: "leak"}
    press(page, "4", "k")
    expect(page.locator("#queue-leaks")).to_contain_text("1 of 1")
    assert drops(photos, leaks=True) == {}


def test_a_right_label_does_not_settle_its_copies_but_a_drop_does(photos, page):
    pair = rows_of(photos, 0, 1)
    press(page, "2")
    for key in ("ArrowUp", "ArrowDown"):
        press(page, key)
        pick(page, "r", "zero")
    expect(page.locator("#queue-conflicts")).to_contain_text("0 of 1")
    assert [reason for row, reason in drops(photos, duplicates=True).items() if row in pair] == ["duplicate"]
    (photos / "decisions.csv").write_text(f"index,action,about\n{pair[1]},drop,label\n")
    come_back_to(page)
    expect(page.locator(".card.focused")).to_contain_text("Dropped for its label")
    settled(page)
    press(page, "o")
    expect(page.locator("#failure")).to_contain_text("would leave no copy")
    press(page, "ArrowUp", "k")
    expect(page.locator("#queue-conflicts")).to_contain_text("1 of 1")


@pytest.mark.parametrize("key", ["k", "d"])
def test_a_tab_cannot_replace_a_decision_that_it_did_not_show(photos, link, page, visit, key):
    other, row = without_news(visit(link.address)), worst(photos)["index"].iloc[0]
    press(page, "d")
    press(other, key)
    expect(other.locator("#failure")).to_contain_text("changed elsewhere, and is now: drop")
    expect(other.locator(".facts")).to_contain_text("Dropped")
    press(other, "u")
    assert answers(photos) == {(row, "label"): "drop"}
    press(other, "k")
    assert answers(photos) == {(row, "label"): "keep"}


def test_undo_leaves_what_another_tab_has_decided_since(photos, link, page, visit):
    second = rows_of(photos, 40, 44, 48)[1]
    press(without_news(page), "3", "e")
    other = visit(link.address)
    press(other, "3", "ArrowLeft", "ArrowDown", "k")
    press(page, "u")
    expect(page.locator("#failure")).to_contain_text("Undo left 1 sample")
    assert answers(photos) == {(second, "copies"): "keep"}


def test_a_double_click_and_space_after_a_click_decide_once(photos, page):
    rows = worst(photos)["index"].tolist()
    page.dblclick("#key-d")
    settled(page)
    page.hover("#key-d")
    page.mouse.down(click_count=2)  # The second half of a slow double click, with the next sample already there.
    page.mouse.up(click_count=2)
    press(page, "Space", "Enter")
    assert answers(photos) == {(rows[0], "label"): "drop"}


def test_clicks_and_keys_while_the_server_hangs_do_nothing_later(photos, link, page):
    link.stall("POST")
    for _ in range(3):
        page.click("#key-d")
    page.keyboard.type("dklu")
    expect(page.locator("#status")).to_have_text("Saving…")
    expect(page.locator("#hint")).to_contain_text("too early")
    link.flow()
    expect(page.locator("#status")).to_have_text("Saved: dropped")
    settled(page)
    assert answers(photos) == {(worst(photos)["index"].iloc[0], "label"): "drop"}


def test_what_is_typed_after_r_is_never_taken_for_commands(photos, link, page):
    suspects = worst(photos)
    link.delay = 0.15
    link.stall("POST")
    page.keyboard.type("krdead")
    expect(page.locator("#picker-search")).to_have_value("dead")
    link.flow()
    page.fill("#picker-search", "t")
    press(page, "Enter")
    expect(page.locator("#hint")).to_contain_text("too early")
    new = next(name for name in ("three", "two") if name != suspects["label"].iloc[1])
    link.stall("GET")  # News is on its way, which must not hold the dialog up.
    come_back_to(page)
    page.keyboard.type(f"r{new}\n")
    link.flow()
    settled(page)
    assert answers(photos) == {(suspects["index"].iloc[0], "label"): "keep", (suspects["index"].iloc[1], "label"): new}


def test_a_sample_that_a_cut_kept_off_the_screen_cannot_be_dropped(photos, link, page):
    link.is_cut = True
    press(page, "5")
    expect(page.locator("#stage")).to_contain_text("cannot be shown")
    press(page, "d")
    expect(page.locator("#hint")).to_contain_text("did nothing")
    link.is_cut = False
    come_back_to(page)
    expect(page.locator("#sample-name")).to_contain_text("0060")
    settled(page)
    assert answers(photos) == {}
    press(page, "d")
    assert answers(photos) == {(*rows_of(photos, 60), "outlier"): "drop"}


def test_a_photo_that_is_still_on_its_way_cannot_be_dropped(photos, link, page):
    link.stall("/large")
    page.keyboard.press("5")
    expect(page.locator("#sample-name")).to_contain_text("0060")
    page.keyboard.press("d")
    link.flow()
    settled(page)
    assert answers(photos) == {}


def test_a_photo_that_has_been_damaged_can_still_be_dropped(photos, link, page, monkeypatch):
    def damaged(*_):
        raise wr.InputError("It is damaged.")

    monkeypatch.setattr("wiggleroom.review.showing.decode", damaged)
    press(page, "5", "d")
    assert answers(photos) == {(*rows_of(photos, 60), "outlier"): "drop"}


def test_a_save_whose_reply_is_lost_or_that_arrives_twice_counts_once(photos, link, page):
    rows = worst(photos)["index"].tolist()
    link.repeats = True
    press(page, "k")
    expect(page.locator("#status")).to_have_text("Saved: kept")
    link.loses_replies = True
    press(page, "d")
    expect(page.locator("#failure")).to_contain_text("does not answer")
    link.loses_replies = False
    come_back_to(page)
    expect(page.locator("#status")).to_contain_text("saved after all")
    assert answers(photos) == {(rows[0], "label"): "keep", (rows[1], "label"): "drop"}
    press(page, "u")
    assert answers(photos) == {(rows[0], "label"): "keep"}


@pytest.mark.parametrize(("queue", "shift"), [("2", 0), ("3", 1e-4)])
def test_the_grid_shows_both_labels_and_keeps_the_least_doubted(digits, serve, connect, visit, tmp_path, queue, shift):
    x, y = digits[0][digits[1] < 3][:150].copy(), digits[1][digits[1] < 3][:150].copy()
    x[0], x[100] = x[90], x[10]  # The wrong label comes first in one group, and last in the other.
    x[[0, 100], 3, 3] = abs(x[[0, 100], 3, 3] - shift)
    y[0], y[100] = (y[90] + 1) % 3, (y[10] + 1) % 3
    wr.audit(x, y, only="labels,copies", out=tmp_path / "out", quiet=True)
    page = visit(connect(serve(tmp_path / "out")[1]).address)
    press(page, queue, "g")
    for right, wrong in ((90, 0), (10, 100)):
        tile = page.locator(".grid .card", has_text=f"row {right}")
        expect(tile.locator(".chip")).to_have_text([str(y[right]), str(y[wrong])])
    press(page, "w", "o")
    assert drops(tmp_path / "out") == {0: "decision", 100: "decision"}


def test_a_reload_keeps_place_filter_and_undo(photos, page):
    press(page, "d")
    pick(page, "f", "one")
    press(page, "h", "ArrowRight", "g")
    shown = page.inner_text("main"), page.inner_text(".focused")
    page.reload()
    settled(page)
    assert (page.inner_text("main"), page.inner_text(".focused")) == shown
    press(page, "u")
    assert answers(photos) == {}


def test_after_a_restart_the_old_tab_says_why_and_the_new_one_carries_on(photos, serve, connect, visit):
    server, address = serve(photos)
    link = connect(address)
    page = visit(link.address)
    press(page, "d", "3")
    with page.expect_response(lambda reply: '"member":1' in (reply.request.post_data or "")):
        press(page, "ArrowDown")
    server.shutdown()
    press(page, "d")
    expect(page.locator("#failure")).to_contain_text("open the address that it prints")
    link.lead_to(serve(photos)[1])
    come_back_to(page)
    expect(page.locator("#failure")).to_contain_text("Not saved. The address changes with every start")
    new, second = visit(link.address), visit(link.address)
    assert new.inner_text(".focused") == page.inner_text(".focused") and len(answers(photos)) == 1
    expect(second.locator("#key-u")).to_be_disabled()
    press(new, "u")
    assert answers(photos) == {}


@pytest.mark.parametrize("change", ["rows", "findings"])
def test_nothing_is_saved_against_an_audit_that_has_been_replaced(serve, connect, visit, tmp_path, change):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2))).assign(label=np.arange(60) % 2)
    folder = tmp_path / "out"
    wr.audit(table, only="labels", out=folder, quiet=True)
    page = visit(connect(serve(folder)[1]).address)
    wr.audit(table, only="labels,linf", out=folder, quiet=True)  # The same findings, so the page carries on.
    with page.expect_response(lambda reply: reply.request.method == "PUT"):
        press(page, "d")
    made = shutil.copyfile(folder / "decisions.csv", tmp_path / "made.csv")
    again = {"rows": (table[::-1].reset_index(drop=True), "labels"), "findings": (table, "labels,outliers")}[change]
    wr.audit(again[0], only=again[1], out=folder, overwrite=True, quiet=True)
    press(page, "d")
    expect(page.locator("#failure")).to_contain_text("Not saved. The folder has been audited again")
    assert (folder / "decisions.csv").read_bytes() == made.read_bytes() and len(answers(folder)) == 1
    new = visit(connect(serve(folder)[1]).address)
    assert new.locator("#key-u").is_disabled() == new.locator("#hint").is_visible() == (change == "rows")
