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
from wiggleroom.auditing.folder import Folder
from wiggleroom.geometry.l2 import euclidean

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
    assert len(opened._set("against")) == 9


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
    calls, room, write, call = [], iter(range(6)), runner.write_arrays, euclidean._Job.__call__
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
    with pytest.raises(wr.InputError, match="unfinished audit of other data or settings"):
        wr.audit(x + 1, y, out=tmp_path)
    calls.clear()
    assert wr.audit(x, y, out=tmp_path).summary == expected.summary and len(calls) == whole - 6
    assert wr.audit(x, y, out=tmp_path).summary == expected.summary and len(calls) == whole - 6  # Reused.


def test_two_runs_cannot_write_to_one_folder(tmp_path):
    errors = []

    def second():
        with pytest.raises(wr.InputError) as caught:
            wr.audit(X, Y, out=tmp_path)
        errors.append(str(caught.value))

    with Folder(tmp_path).locked():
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


def test_a_folder_of_format_1_opens_whole(tmp_path):
    result = wr.open_audit(Path(__file__).parents[1] / "compatibility" / "format-1")
    x = np.zeros((24, 2, 2))
    x[result.data.rows] = result.data.x
    points = result.critical_points("local")
    assert len(points) == result.summary["hull"]["local_critical"] > 0
    np.testing.assert_allclose(np.linalg.norm(points[:] - x[points.samples], axis=(1, 2)), points.distances, atol=1e-9)
    assert (len(result.samples), len(result.against), len(result.probes["m"])) == (24, 4, 4)
    assert wr.clean(result, duplicates=True)["index"].tolist() == [0, 1, 2]
    assert 'id="models"' in wr.write_report(result, tmp_path / "report.html").read_text()
