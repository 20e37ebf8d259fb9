"""Who may read the cleaned data, what becomes of links, and what a write that is cut short leaves."""

import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import wiggleroom as wr
from tests.cleaning.deciding import CODES, KEPT, NAMES, X, decided, files, frame, round_trip, save_photos

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's modes, links and signals")


@pytest.fixture
def photos(tmp_path):
    save_photos(tmp_path / "photos", [f"{name}/{name[0]}{number}.png" for name in NAMES for number in range(4)])
    return tmp_path / "photos"


def mode(path):
    return path.stat().st_mode & 0o777


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@posix
@pytest.mark.parametrize(("name", "written"), [("c.csv", "c.csv"), ("c", "c/t.csv"), ("c.parquet", "c.parquet")])
@pytest.mark.parametrize("rights", [0o600, 0o640])
def test_a_private_file_stays_private(name, written, rights, tmp_path):
    frame().to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.csv").chmod(rights)
    wr.clean(decided(tmp_path / "t.csv", tmp_path), decisions=True, write=tmp_path / name)
    assert mode(tmp_path / written) == rights and not mode(tmp_path / name) & 0o007


@posix
def test_private_folders_stay_private(photos, tmp_path):
    for name, rights in {".": 0o750, "ant": 0o700, "bee": 0o755, "bee/b0.png": 0o600, "ant/a3.png": 0o644}.items():
        (photos / name).chmod(rights)
    round_trip(photos, tmp_path / "clean")
    found = [mode(tmp_path / "clean" / name) for name in (".", "ant", "bee", "bee/b0.png", "caterpillar/a3.png")]
    assert found == [0o750, 0o700, 0o755, 0o600, 0o600]


@posix
def test_a_file_that_its_folder_hid_is_not_opened_elsewhere(tmp_path):
    (tmp_path / "private").mkdir(0o700)
    frame().to_csv(tmp_path / "private/t.csv", index=False)
    (tmp_path / "private/t.csv").chmod(0o644)
    result = decided(tmp_path / "private/t.csv", tmp_path)
    for name, rights in (("c.csv", 0o600), ("private/c.csv", 0o644)):
        wr.clean(result, decisions=True, write=tmp_path / name)
        assert mode(tmp_path / name) == rights


@posix
def test_links_to_photos_stay_links(photos, tmp_path):
    (tmp_path / "store").mkdir()
    for name in ("ant/a1.png", "ant/a3.png"):
        (photos / name).rename(tmp_path / "store" / name[4:])
        (photos / name).symlink_to(f"../../store/{name[4:]}")
    for name, target in {
        ".kept": "bee/b0.png",
        ".moved": "ant/a2.png",
        ".dropped": "ant/a0.png",
        ".lost": "no",
    }.items():
        (photos / name).symlink_to(target)
    (photos / ".loop").symlink_to(".")
    result = decided(photos, tmp_path)
    with (tmp_path / "result/decisions.csv").open("a") as file:
        file.write("2,,relabel,bee\n")
    clean = tmp_path / "deeper/clean"
    wr.clean(result, decisions=True, write=clean)
    assert (clean / "ant/a1.png").readlink() == tmp_path / "store/a1.png"
    assert (clean / "caterpillar/a3.png").readlink() == tmp_path / "store/a3.png"
    links = [str((clean / name).readlink()) for name in (".kept", ".moved", ".lost", ".loop")]
    assert links == ["bee/b0.png", "bee/a2.png", "no", "."]
    assert not (clean / ".dropped").is_symlink() and (clean / ".dropped").read_bytes() == files(photos)["ant/a0.png"]


@posix
def test_a_linked_folder_stays_a_link_unless_it_changes(photos, tmp_path):
    save_photos(tmp_path / "held", ["ant/0.png", "bee/0.png"])
    (tmp_path / "set").mkdir()
    (tmp_path / "set/train").symlink_to(photos)
    (tmp_path / "set/test").symlink_to("../held")
    before = files(photos)
    round_trip(tmp_path / "set", tmp_path / "clean")
    assert (tmp_path / "clean/test").readlink() == tmp_path / "held" and files(photos) == before
    assert [path.readlink() for path in sorted((tmp_path / "clean/train/ant").iterdir())] == [
        photos / "ant/a1.png",
        photos / "ant/a2.png",
    ]


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("moment", ["c-labels.npy", "c.npy", "c"])
def test_the_run_after_a_kill_just_works(moment, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", CODES)
    result = decided(tmp_path / "x.npy", tmp_path, labels=tmp_path / "y.npy")
    destination = tmp_path / "out" / moment.replace("-labels", "")
    if not (child := os.fork()):
        try:
            sys.addaudithook(
                lambda event, about: event == "os.rename" and Path(about[1]).name == moment and os.kill(os.getpid(), 9)
            )
            wr.clean(result, decisions=True, write=destination, threads=1)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL and not destination.exists()
    wr.clean(result, decisions=True, write=destination)
    assert names_in(tmp_path / "out") == (["c"] if moment == "c" else ["c-labels.npy", "c.npy"])
    np.testing.assert_array_equal(np.load(destination / "x.npy" if moment == "c" else destination), X[KEPT])


def test_a_cleaning_that_still_runs_is_left_alone(photos, tmp_path, monkeypatch):
    def meanwhile(*paths):
        monkeypatch.undo()
        wr.clean(result, decisions=True, write=tmp_path / "second")
        shutil.copy2(*paths)

    result = decided(photos, tmp_path)
    monkeypatch.setattr(shutil, "copy2", meanwhile)
    wr.clean(result, decisions=True, write=tmp_path / "first")
    assert len(files(tmp_path / "first")) == 9 and files(tmp_path / "first") == files(tmp_path / "second")


def test_an_interrupted_write_leaves_nothing(photos, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    result = decided(photos, tmp_path)
    monkeypatch.setattr(shutil, "copy2", interrupt)
    with pytest.raises(KeyboardInterrupt):
        wr.clean(result, decisions=True, write=tmp_path / "new/clean")
    assert names_in(tmp_path) == ["photos", "result"]


def test_what_appears_meanwhile_is_not_replaced(photos, tmp_path, monkeypatch):
    result = decided(photos, tmp_path)
    copy = shutil.copy2
    monkeypatch.setattr(shutil, "copy2", lambda *paths: (copy(*paths), (tmp_path / "clean").mkdir(exist_ok=True)))
    with pytest.raises(wr.InputError, match="already exists"):
        wr.clean(result, decisions=True, write=tmp_path / "clean")
    assert files(tmp_path / "clean") == {}


@pytest.mark.parametrize("name", ["c.csv", "new/c.csv"])
def test_a_folder_that_denies_writing_is_refused_at_the_first_try(name, tmp_path, monkeypatch):
    """As on Windows, where `os.access` calls every folder writable."""

    def deny(path, *_):
        if Path(path).exists():
            raise FileExistsError(17, "File exists")
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    tries = []
    frame().to_csv(tmp_path / "t.csv", index=False)
    result = decided(tmp_path / "t.csv", tmp_path)
    monkeypatch.setattr(os, "mkdir", deny)
    with pytest.raises(wr.InputError, match="Access is denied"):
        wr.clean(result, decisions=True, write=tmp_path / name)
    assert len(tries) == 1
