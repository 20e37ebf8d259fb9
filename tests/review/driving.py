"""What a user does on the page, and what is then on disk."""

import csv

import pytest

import wiggleroom as wr

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")


def press(page, *keys):
    """Each key once the page is ready for it."""
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def pick(page, key, typed):
    page.keyboard.press(key)
    expect(page.locator("#picker-search")).to_be_focused()
    page.keyboard.type(typed)
    press(page, "Enter")


def lines_on_disk(folder):
    if not (folder / "decisions.csv").exists():
        return []
    with (folder / "decisions.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def on_disk(folder):
    return {int(line["index"]): (line["action"], line["label"]) for line in lines_on_disk(folder)}


def answers(folder):
    """Each row and question, with the new label or else the action."""
    return {(int(line["index"]), line["about"]): line["label"] or line["action"] for line in lines_on_disk(folder)}


def worst(folder):
    return wr.open_audit(folder).samples.sort_values("doubt", ascending=False, kind="stable")


def rows_of(folder, *numbers):
    """Of the photos with these numbers in their names, in the order of the page."""
    ids = wr.open_audit(folder).samples["id"]
    return sorted(row for row, name in enumerate(ids) if name[-8:-4] in [f"{number:04}" for number in numbers])
