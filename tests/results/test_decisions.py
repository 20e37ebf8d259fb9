import threading

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.cases import blobs
from tests.data import formats
from wiggleroom.results.decisions.matching import Decision
from wiggleroom.results.decisions.samples import samples_of
from wiggleroom.results.store import Store

X, Y = blobs(30, 3)
KEEP, DROP = Decision("keep"), Decision("drop")


def audit(folder, *given, **options):
    wr.audit(*(given or (X, Y)), only="linf", out=folder, overwrite=True, quiet=True, **options)


def read(folder):
    return Store(folder).decisions.read(samples_of(Store(folder).open()))


def change(folder, changes):
    Store(folder).decisions.change(samples_of(Store(folder).open()), changes)


def test_decisions_are_written_in_their_order_and_can_be_taken_back(tmp_path):
    audit(tmp_path)
    change(tmp_path, {4: KEEP, 2: DROP, 7: DROP})
    change(tmp_path, {4: Decision("relabel", "0"), 7: None})
    assert (tmp_path / "decisions.csv").read_text() == "index,id,action,label\n2,2,drop,\n4,4,relabel,0\n"
    assert list(read(tmp_path).by_row.items()) == [(2, DROP), (4, Decision("relabel", "0"))]
    assert not read(tmp_path).missing


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("kind", ["array", "standardized array", "table"])
def test_a_decision_outlives_a_new_audit_unless_its_sample_has_changed(kind, by_hand, tmp_path):
    def audit_as(x, y, **options):
        source = pd.DataFrame(x).assign(label=y) if kind == "table" else (x, y)
        audit(tmp_path, source, standardize=kind == "standardized array", **options)

    audit_as(X, Y)
    if by_hand:
        (tmp_path / "decisions.csv").write_text("index,id,action,label\n1,1,drop,\n2,2,drop,\n3,3,keep,\n29,29,drop,\n")
    else:
        change(tmp_path, {1: DROP, 2: DROP, 3: KEEP, 29: DROP})
    written = (tmp_path / "decisions.csv").read_bytes()
    x, y = X[:-1].copy(), Y[:-1].copy()
    x[2, 0] += 1
    y[3] = 1
    audit_as(x, y, **{"ignore_columns": "1"} if kind == "table" else {})
    found = read(tmp_path)
    assert found.by_row == {1: DROP} and (tmp_path / "decisions.csv").read_bytes() == written
    assert [line.split(": ")[1][:22] for line in found.stale] == [
        "the sample has changed",
        "its label has changed ",
        "the sample is gone.",
    ]
    audit_as(X[::-1], Y[::-1])
    assert read(tmp_path).by_row == {}
    audit_as(X, Y, exclude=[1])
    assert read(tmp_path).by_row == {2: DROP, 3: KEEP, 29: DROP} and not read(tmp_path).stale


def test_a_decision_follows_its_photo_to_another_row(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (30, 4, 4), np.uint8)
    photos, out = formats.class_folders(tmp_path / "photos", pixels, Y), tmp_path / "out"
    audit(out, photos)
    change(out, {10: DROP, 11: DROP})
    (photos / "0" / "0000.png").unlink()
    (photos / "1" / "0004.png").write_bytes(formats.png(pixels[0]))
    audit(out, photos, size=3)
    assert read(out).by_row == {9: DROP} and wr.open_audit(out).samples["id"][9] == "1/0001.png"
    change(out, {9: KEEP, 10: KEEP})
    assert read(out).by_row == {9: KEEP, 10: KEEP}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_that_a_spreadsheet_saved_is_read_and_keeps_its_own_columns(encoding, tmp_path):
    ids = [f"{row:03}" for row in range(28)] + ["=1+1", 'a;"b"\nc']
    audit(tmp_path, pd.DataFrame(X, index=ids).assign(label=np.array(["é", "-x", "007"])[Y]))
    change(tmp_path, {5: DROP, 28: Decision("relabel", "-x"), 29: DROP})
    assert "'=1+1" in (tmp_path / "decisions.csv").read_text()
    lines = ["Why;Index;ID;Action;Label", "blurred;5;5;Keep;", ";;;;", ";28;=1+1;relabel;-x", ';29;"a;""b""\nc";drop']
    lines += ["mine;7.0;7;RELABEL;é", ";;009;drop;", "later;3;003;;"]
    (tmp_path / "decisions.csv").write_bytes("\r\n".join(lines).encode(encoding))
    expected = {5: KEEP, 28: Decision("relabel", "-x"), 29: DROP, 7: Decision("relabel", "é"), 9: DROP}
    assert read(tmp_path).by_row == expected
    change(tmp_path, {5: DROP, 1: KEEP})
    assert read(tmp_path).by_row == expected | {5: DROP, 1: KEEP}
    text = (tmp_path / "decisions.csv").read_text("utf-16" if encoding == "utf-16" else "utf-8-sig")
    assert all(line in text for line in ("blurred;5;005;drop;", "mine;7.0;7;RELABEL;é", "later;3;003;;"))


def test_lines_that_cannot_be_applied_are_reported_and_kept(tmp_path):
    audit(tmp_path)
    lines = "index,id,action,label\n1,1,remove,\n2,2,relabel,\n3,3,relabel,9\nx,4,drop,\n5,6,drop,\n99,99,drop,\n"
    (tmp_path / "decisions.csv").write_text(lines)
    change(tmp_path, {0: KEEP})
    found = read(tmp_path)
    assert found.by_row == {0: KEEP} and (len(found.unclear), len(found.stale)) == (4, 2)
    assert found.unclear[0].startswith("Line 2") and (tmp_path / "decisions.csv").read_text().startswith(lines)


@pytest.mark.parametrize("content", ["my own notes\n", 'index,id,action,label\n1,"1,drop,\n'])
def test_a_file_that_cannot_be_read_is_never_replaced(content, tmp_path):
    audit(tmp_path)
    (tmp_path / "decisions.csv").write_text(content)
    with pytest.raises(wr.InputError, match=r"decisions\.csv"):
        change(tmp_path, {0: KEEP})
    audit(tmp_path)
    assert (tmp_path / "decisions.csv").read_text() == content


def test_decisions_that_an_older_copy_replaced_are_noticed(tmp_path):
    audit(tmp_path)
    change(tmp_path, {1: DROP})
    older = (tmp_path / "decisions.csv").read_bytes()
    change(tmp_path, {2: DROP, 3: KEEP})
    (tmp_path / "decisions.csv").write_bytes(older)
    change(tmp_path, {3: None})
    assert (read(tmp_path).by_row, read(tmp_path).missing) == ({1: DROP}, {2: DROP})


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    audit(tmp_path)
    samples = samples_of(Store(tmp_path).open())
    writers = [
        threading.Thread(target=Store(tmp_path).decisions.change, args=(samples, {row: DROP})) for row in range(12)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert set(read(tmp_path).by_row) == set(range(12))
