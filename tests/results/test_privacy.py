"""What is written of private data is no more open than the data."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.cases import blobs
from tests.data import formats
from wiggleroom._core.files import check_writable, replacing
from wiggleroom.engine import pipeline

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
QUICK = {"only": "copies", "quiet": True}


@pytest.fixture
def place(monkeypatch, command):
    """A working folder that everyone can enter, unlike pytest's own, with open tables."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        monkeypatch.chdir(name)
        x, y = blobs(40)
        frame = pd.DataFrame(x).add_prefix("f").assign(label=y)
        frame[:30].to_csv("t.csv", index=False)
        frame[30:].to_csv("held.csv", index=False)
        np.save("x.npy", x)
        np.save("y.npy", y)
        yield Path(name)
    os.umask(umask)


def modes(*paths):
    """Of the group and of others, on these and on all in them but empty locks."""
    found = [each for path in map(Path, paths) for each in (path, *path.rglob("*")) if not each.name.endswith(".lock")]
    return {path.stat().st_mode & 0o077 for path in found}


def test_open_data_gives_an_open_result(place):
    wr.audit("t.csv", out="out", **QUICK)
    assert modes("out") == {0o055, 0o044}


def test_all_that_commands_write_of_a_private_table_is_private(place, command):
    Path("t.csv").chmod(0o600)
    assert command("audit", "t.csv", "--only", "copies", "--no-report")[0] == 0
    assert command("clean", "t-audit", "--duplicates")[0] == 0
    assert command("clean", "t-audit", "--duplicates", "--out", "list.csv")[0] == 0
    assert command("report", "t-audit")[0] == 0
    assert command("report", "t-audit", "--out", "page.html", "--figures", "plots", "--format", "svg")[0] == 0
    Path("t.csv").unlink()
    wr.open_audit("t-audit").save("copy")
    assert modes("t-audit", "copy", "page.html", *place.glob("list.*"), *place.glob("plots/*")) == {0}


@pytest.mark.parametrize(
    ("source", "options", "closed", "mode"),
    [
        ("t.csv", {"against": "held.csv"}, "held.csv", 0o600),
        ("x.npy", {"labels": "y.npy"}, "y.npy", 0o600),
        ("photos", {}, "photos", 0o700),
        ("photos", {}, "photos/b/*", 0o600),
        ("photos/t.csv", {}, "photos", 0o744),
    ],
)
def test_any_closed_source_closes_the_result(source, options, closed, mode, place):
    pixels = np.random.default_rng(0).integers(0, 255, (8, 4, 4), np.uint8)
    formats.class_folders(place / "photos", pixels, np.array(list("ab") * 4))
    if source == "photos/t.csv":
        Path("t.csv").rename(source)
    next(place.glob(closed)).chmod(mode)
    wr.audit(source, out="out", **options, **QUICK)
    assert modes("out") == {0}


def test_the_data_s_group_keeps_its_access(place):
    Path("t.csv").chmod(0o640)
    wr.audit("t.csv", out="out", **QUICK)
    assert modes("out") == {0o050, 0o040}


def test_a_folder_of_the_user_s_stays_open_and_our_files_in_it_do_not(place):
    before = set(place.iterdir())
    wr.audit("t.csv", out=".", **QUICK)
    Path("t.csv").chmod(0o600)
    wr.audit("t.csv", out=".", **QUICK)
    with replacing(place / "decisions.csv") as scratch:
        scratch.write_text("index,action\n")
    assert modes(*set(place.iterdir()) - before) == {0}
    assert place.stat().st_mode & 0o777 == 0o755 and modes("held.csv") == {0o044}


def test_the_checkpoints_of_an_unfinished_audit_are_private(place, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "_measure", interrupt)
    Path("t.csv").chmod(0o600)
    with pytest.raises(KeyboardInterrupt):
        wr.audit("t.csv", out="out", **QUICK)
    assert Path("out/.checkpoints").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("folder", [".", "not/yet/made"])
def test_a_folder_that_denies_writing_is_tried_once(folder, tmp_path, monkeypatch):
    """On Windows, tempfile takes a denial for a name that is in use, and tries two billion others."""
    tries = []

    def deny(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch, pytest.raises(wr.InputError, match=r"Cannot write a result .*is denied"):
        patch.setattr(os, "open", deny)
        patch.delattr(tempfile, "_mkstemp_inner")
        check_writable(tmp_path / folder, "a result")
    assert len(tries) == 1
