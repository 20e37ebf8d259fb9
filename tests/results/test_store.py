import errno
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.cases import blobs
from wiggleroom._core import runner
from wiggleroom.geometry.l2 import euclidean
from wiggleroom.report import page
from wiggleroom.results.result import result_of
from wiggleroom.results.store import Store

X, Y = blobs(90, 3)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_result_comes_back_whole(tmp_path):
    result = wr.audit(X, Y, exclude=[2], neighbors=9, against=(X[:9] + 0.1, Y[:9]))
    result.save(tmp_path / "a")
    wr.open_audit(tmp_path / "a").save(tmp_path / "b")
    shutil.rmtree(tmp_path / "a")
    opened = wr.open_audit(tmp_path / "b")
    assert (
        opened.summary
        == result.summary
        == json.loads((tmp_path / "b" / "summary.json").read_text(), parse_constant=pytest.fail)
    )
    pd.testing.assert_frame_equal(opened.samples, result.samples)
    pd.testing.assert_frame_equal(opened.against, result.against)
    np.testing.assert_array_equal(opened.critical_points("local")[:], result.critical_points("local")[:])
    assert len(result_of(opened).held_out) == 9


def test_data_that_moved_or_changed_is_noticed(tmp_path):
    (tmp_path / "old").mkdir()
    np.save(tmp_path / "old" / "x.npy", X)
    np.save(tmp_path / "old" / "y.npy", Y)
    wr.audit(tmp_path / "old" / "x.npy", tmp_path / "old" / "y.npy", out=tmp_path / "out")
    moved = (tmp_path / "old").rename(tmp_path / "new") / "x.npy"
    with pytest.raises(wr.InputError, match=r"no longer at .*--data"):
        _ = wr.open_audit(tmp_path / "out").data
    np.testing.assert_array_equal(wr.open_audit(tmp_path / "out", data=moved).data.x, X)
    np.save(moved, X + 1e-9)
    with pytest.raises(wr.InputError, match="has changed"):
        _ = wr.open_audit(tmp_path / "out", data=moved).data


def test_only_our_own_files_are_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    wr.audit(X, Y, out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(wr.InputError, match="--overwrite"):
        wr.audit(X, Y, neighbors=2, out=tmp_path)
    assert contents(tmp_path) == before
    wr.audit(X, Y, only="linf", out=tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine" and not (tmp_path / "hull.npz").exists()
    (tmp_path / "hull.npz").write_text("mine too")
    with pytest.raises(wr.InputError, match=r"hull\.npz, which wiggleroom did not write"):
        wr.audit(X, Y, out=tmp_path, overwrite=True)


@pytest.mark.parametrize("moves", range(0, 24, 2))
def test_a_save_cut_short_leaves_the_old_result_or_the_new(moves, tmp_path, monkeypatch):
    old, new = wr.audit(X, Y, out=tmp_path), wr.audit(X * 2, Y)
    left, replace = iter(range(moves)), Path.replace

    def failing(path, target):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        try:
            new.save(tmp_path, overwrite=True)
        except OSError as error:
            assert error.errno == errno.ENOSPC
    opened = wr.open_audit(tmp_path)
    expected = old if opened.summary == old.summary else new
    pd.testing.assert_frame_equal(opened.samples, expected.samples)
    np.testing.assert_array_equal(opened.data.x, expected.data.x)
    new.save(tmp_path, overwrite=True)
    assert wr.open_audit(tmp_path).summary == new.summary and not (tmp_path / ".commit").exists()


def test_a_full_disk_keeps_the_finished_blocks(tmp_path, monkeypatch):
    x, y = blobs(4000, 5, 4)
    calls, room, write, call = [], iter(range(2)), runner.write_arrays, euclidean._Job.__call__
    monkeypatch.setattr(euclidean._Job, "__call__", lambda job, task: calls.append(task) or call(job, task))
    expected, whole = wr.audit(x, y), len(calls)

    def filling(path, arrays):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, arrays)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "write_arrays", filling)
        with pytest.raises(OSError, match="No space"):
            wr.audit(x, y, out=tmp_path, threads=1)
    with pytest.raises(wr.InputError, match="unfinished audit of other data"):
        wr.audit(x + 1, y, out=tmp_path)
    calls.clear()
    assert wr.audit(x, y, out=tmp_path).summary == expected.summary and len(calls) == whole - 2 > 0
    assert wr.audit(x, y, out=tmp_path).summary == expected.summary and len(calls) == whole - 2  # Reused.


def test_two_runs_cannot_write_to_one_folder(tmp_path):
    errors = []

    def second():
        with pytest.raises(wr.InputError) as caught:
            wr.audit(X, Y, out=tmp_path)
        errors.append(str(caught.value))

    with Store(tmp_path).locked():
        thread = threading.Thread(target=second)
        thread.start()
        thread.join()
    assert "Another run is writing" in errors[0]


def test_damaged_and_newer_folders_get_a_message(tmp_path):
    wr.audit(X, Y, out=tmp_path)
    (tmp_path / "samples.parquet").write_bytes(b"junk")
    with pytest.raises(wr.InputError, match="damaged"):
        wr.open_audit(tmp_path)
    (tmp_path / "wiggleroom.json").write_text('{"format_version": 99}')
    with pytest.raises(wr.InputError, match="upgrade"):
        wr.open_audit(tmp_path)


def nearest_centre(shift=0.0):
    """A model as a plain function."""
    centres = np.array([X[label == Y].mean(axis=0) for label in range(3)]) + shift
    return lambda x: -np.linalg.norm(x[:, None] - centres, axis=2)


def probed(folder, name, shift=0.0):
    return wr.models.probe(wr.open_audit(folder), {name: nearest_centre(shift)})


def test_saving_an_older_object_keeps_the_later_work(tmp_path):
    first = wr.audit(X, Y, only="hull", out=tmp_path)
    probed(tmp_path, "later").save(tmp_path)
    wr.audit(X, Y, only="linf", epsilon="l2:1", out=tmp_path)
    expected = wr.open_audit(tmp_path)
    first.save(tmp_path)
    opened = wr.open_audit(tmp_path)
    assert opened.summary == expected.summary == first.summary and {"linf", "probe"} <= set(opened.summary)
    pd.testing.assert_frame_equal(opened.probes["later"], expected.probes["later"])
    pd.testing.assert_frame_equal(opened.samples, expected.samples)


def test_two_objects_that_each_did_work_merge(tmp_path):
    wr.audit(X, Y, out=tmp_path)
    one, two = probed(tmp_path, "one"), probed(tmp_path, "two")
    two.save(tmp_path)
    one.save(tmp_path)
    assert set(wr.open_audit(tmp_path).probes) == {"one", "two"}


def test_a_probe_of_one_name_is_replaced_only_by_a_later_one(tmp_path):
    wr.audit(X, Y, out=tmp_path)
    earlier = probed(tmp_path, "m")
    earlier.save(tmp_path)
    unsaved = probed(tmp_path, "m", 0.4)
    latest = probed(tmp_path, "m", 0.8)
    latest.save(tmp_path)
    assert latest.summary["probe"] != earlier.summary["probe"]
    earlier.save(tmp_path)
    with pytest.raises(wr.InputError, match="another probe named 'm'"):
        unsaved.save(tmp_path)
    assert wr.open_audit(tmp_path).summary["probe"] == latest.summary["probe"]
    unsaved.save(tmp_path, overwrite=True)
    assert wr.open_audit(tmp_path).summary["probe"] == unsaved.summary["probe"] != latest.summary["probe"]


def test_a_lesser_part_never_replaces_a_greater(tmp_path):
    wr.audit(X, Y, all_pairs=True, out=tmp_path)
    wr.audit(X, Y).save(tmp_path)
    assert len(wr.open_audit(tmp_path).critical_points("all")) == 2 * len(X)
    with pytest.raises(wr.InputError, match="neighbors 3, not 2"):
        wr.audit(X, Y, neighbors=2).save(tmp_path)


@pytest.fixture
def model_file(tmp_path):
    centres = [X[label == Y].mean(axis=0).tolist() for label in range(3)]
    code = f"import numpy as np\nbuild = lambda: lambda x: -np.linalg.norm(x[:, None] - np.array({centres}), axis=2)"
    (tmp_path / "centres.py").write_text(code)
    np.savez(tmp_path / "d.npz", x=X, y=Y)
    return "centres.py:build"


def test_probing_into_a_copy_twice_keeps_both_models(command, model_file):
    command("audit", "d.npz", "--no-report")
    for name in ("a", "b"):
        assert command("probe", "d-audit", "--model", f"{name}={model_file}", "--out", "copy", "--no-report")[0] == 0
    assert list(wr.open_audit("copy").probes) == ["a", "b"] and not wr.open_audit("d-audit").probes


def test_the_report_never_shows_an_older_result(command, model_file, tmp_path):
    command("audit", "d.npz", "--only", "hull")
    report = tmp_path / "d-audit" / "report.html"
    probed("d-audit", "newcomer").save("d-audit")
    assert "newcomer" in report.read_text()
    wr.audit("d.npz", only="linf", out="d-audit")
    assert "Room in L∞" in report.read_text()
    wr.open_audit("d-audit").save("copy")
    assert (tmp_path / "copy" / "report.html").read_text() == report.read_text()
    command("audit", "d.npz", "--no-report")
    assert not report.exists()


@pytest.mark.parametrize(
    "name",
    ["summary.json", "samples.parquet", "against.parquet", "suspects.csv", "report.html", "hull.npz", "margins.npz"],
)
@pytest.mark.parametrize("damage", [None, b"{}"])
def test_the_same_command_restores_what_is_missing_or_damaged(name, damage, command, model_file, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "all_figures", lambda _: {})  # Drawing them takes most of the time.
    np.savez(tmp_path / "test.npz", x=X[:9] + 0.1, y=Y[:9])
    audit = ("audit", "d.npz", "--against", "test.npz", "--epsilon", "l2:1")
    command(*audit)
    command("probe", "d-audit", "--model", f"m={model_file}")
    folder = tmp_path / "d-audit"
    before, whole = contents(folder), wr.open_audit(folder)
    (folder / name).unlink() if damage is None else (folder / name).write_bytes(damage)
    if name not in ("suspects.csv", "report.html"):
        status, _, message = command("clean", "d-audit", "--duplicates")
        assert status == 2 and f"{name} is missing or damaged" in message
    assert command(*audit)[0] == 0
    restored = wr.open_audit(folder)
    assert restored.summary == whole.summary and contents(folder).keys() == before.keys()
    pd.testing.assert_frame_equal(restored.samples, whole.samples)
    pd.testing.assert_frame_equal(restored.against, whole.against)
    assert all(contents(folder)[view] == before[view] for view in ("suspects.csv", "report.html"))


def test_a_damaged_probe_is_restored_by_probing_again(command, model_file, tmp_path):
    command("audit", "d.npz", "--no-report")
    probe = ("probe", "d-audit", "--model", f"m={model_file}", "--no-report")
    command(*probe)
    table = wr.open_audit("d-audit").probes["m"]
    (tmp_path / "d-audit" / "probe-m.parquet").write_text("junk")
    assert command("audit", "d.npz")[0] == 0 and "m" in wr.open_audit("d-audit").summary["probe"]["models"]
    assert command(*probe)[0] == 0
    pd.testing.assert_frame_equal(wr.open_audit("d-audit").probes["m"], table)


def test_values_saved_with_a_result_are_restored_too(tmp_path):
    wr.audit(X, Y, out=tmp_path)
    np.save(tmp_path / "data.npy", X + 1)
    wr.audit(X, Y, out=tmp_path)
    np.testing.assert_array_equal(wr.open_audit(tmp_path).data.x, X)


def test_a_read_only_folder_is_refused_before_the_data_is_read(command, monkeypatch, tmp_path):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    (tmp_path / "file").touch()
    assert "Cannot write" in command("audit", "absent.npz", "--out", "file/out")[2]
    monkeypatch.setattr("pathlib.Path.touch", read_only)  # Permissions would not stop root.
    status, _, message = command("audit", "absent.npz", "--out", "out")
    assert status == 2 and "Read-only file system" in message and not (tmp_path / "out").exists()
