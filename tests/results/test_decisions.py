import threading

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.cases import blobs
from tests.data import formats
from wiggleroom.results.decisions.matching import Decision, samples_of
from wiggleroom.results.store import Store

X, Y = blobs(30, 3)
KEEP, DROP = Decision("keep"), Decision("drop")


def audit(folder, *given, **options):
    wr.audit(*(given or (X, Y)), only="linf", out=folder, overwrite=True, quiet=True, **options)


def read(folder):
    return Store(folder).decisions.read(samples_of(Store(folder).open()))


def on_labels(found):
    return {row: answer for (row, about), answer in found.answers.items() if about == "label"}


def change(folder, changes, about="label", expected=()):
    asked = [{(row, about): answer for row, answer in dict(side).items()} for side in (changes, expected)]
    Store(folder).decisions.change(samples_of(Store(folder).open()), *asked)


def test_decisions_are_written_in_their_order_and_can_be_taken_back(tmp_path):
    audit(tmp_path)
    change(tmp_path, {4: KEEP, 2: DROP, 7: DROP})
    change(tmp_path, {4: Decision("relabel", "0"), 7: None})
    assert (
        tmp_path / "decisions.csv"
    ).read_text() == "index,id,action,label,about\n2,2,drop,,label\n4,4,relabel,0,label\n"
    assert list(on_labels(read(tmp_path)).items()) == [(2, DROP), (4, Decision("relabel", "0"))]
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
    assert on_labels(found) == {1: DROP} and (tmp_path / "decisions.csv").read_bytes() == written
    assert [line.split(": ")[1][:22] for line in found.stale] == [
        "the sample has changed",
        "its label has changed ",
        "the sample is gone.",
    ]
    audit_as(X[::-1], Y[::-1])
    assert on_labels(read(tmp_path)) == {}
    audit_as(X, Y, exclude=[1])
    assert on_labels(read(tmp_path)) == {2: DROP, 3: KEEP, 29: DROP} and not read(tmp_path).stale


def test_a_decision_follows_its_photo_to_another_row(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (30, 4, 4), np.uint8)
    photos, out = formats.class_folders(tmp_path / "photos", pixels, Y), tmp_path / "out"
    audit(out, photos)
    change(out, {10: DROP, 11: DROP})
    (photos / "0" / "0000.png").unlink()
    (photos / "1" / "0004.png").write_bytes(formats.png(pixels[0]))
    audit(out, photos, size=3)
    assert on_labels(read(out)) == {9: DROP} and wr.open_audit(out).samples["id"][9] == "1/0001.png"
    change(out, {9: KEEP, 10: KEEP})
    assert on_labels(read(out)) == {9: KEEP, 10: KEEP}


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
    assert on_labels(read(tmp_path)) == expected
    change(tmp_path, {5: DROP, 1: KEEP})
    assert on_labels(read(tmp_path)) == expected | {5: DROP, 1: KEEP}
    text = (tmp_path / "decisions.csv").read_text("utf-16" if encoding == "utf-16" else "utf-8-sig")
    assert all(line in text for line in ("blurred;5;005;drop;", "mine;7.0;7;RELABEL;é", "later;3;003;;"))


def test_lines_that_cannot_be_applied_are_reported_and_kept(tmp_path):
    audit(tmp_path)
    lines = "index,id,action,label\n1,1,remove,\n2,2,relabel,\n3,3,relabel,9\nx,4,drop,\n5,6,drop,\n99,99,drop,\n"
    (tmp_path / "decisions.csv").write_text(lines)
    change(tmp_path, {0: KEEP})
    found = read(tmp_path)
    assert on_labels(found) == {0: KEEP} and (len(found.unclear), len(found.stale)) == (4, 2)
    assert found.unclear[0].startswith("Line 2") and (tmp_path / "decisions.csv").read_text().splitlines()[1:7] == [
        f"{line}," for line in lines.splitlines()[1:]
    ]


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
    assert (on_labels(read(tmp_path)), read(tmp_path).missing) == ({1: DROP}, {(2, "label"): DROP})


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    audit(tmp_path)
    samples = samples_of(Store(tmp_path).open())
    writers = [
        threading.Thread(target=Store(tmp_path).decisions.change, args=(samples, {(row, "label"): DROP}, {}))
        for row in range(12)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert set(on_labels(read(tmp_path))) == set(range(12))


def test_each_question_has_the_answer_of_the_last_line_that_speaks_to_it(tmp_path):
    audit(tmp_path)
    lines = ["1,drop,,leak", "1,relabel,0,", "1,drop,, Copies", "2,relabel,1,outlier", "3,keep,,everything"]
    (tmp_path / "decisions.csv").write_text("\n".join(["index,action,label,about", *lines]))
    expected = {(1, "label"): Decision("relabel", "0"), (1, "copies"): DROP, (1, "leak"): KEEP, (1, "outlier"): KEEP}
    expected |= {(2, "label"): Decision("relabel", "1"), (2, "outlier"): KEEP}
    assert read(tmp_path).answers == expected and "'everything'" in read(tmp_path).unclear[0]
    change(tmp_path, {1: None, 2: None}, "outlier")
    assert read(tmp_path).answers == {asked: answer for asked, answer in expected.items() if asked[1] != "outlier"}
    assert not read(tmp_path).missing


def test_a_change_is_refused_whole_unless_it_names_what_it_replaces(tmp_path):
    audit(tmp_path)
    change(tmp_path, {1: DROP})
    with pytest.raises(wr.InputError, match="sample 1 was changed elsewhere"):
        change(tmp_path, {0: KEEP, 1: KEEP}, expected={0: None, 1: None})
    change(tmp_path, {1: KEEP}, "leak", expected={1: None})
    assert read(tmp_path).answers == {(1, "label"): DROP, (1, "leak"): KEEP}


def test_a_label_that_has_changed_outdates_only_the_answer_about_the_label(tmp_path):
    audit(tmp_path)
    change(tmp_path, {3: KEEP})
    change(tmp_path, {3: DROP}, "leak")
    audit(tmp_path, X, np.where(np.arange(30) == 3, 1, Y))
    assert read(tmp_path).answers == {(3, "leak"): DROP} and len(read(tmp_path).stale) == 1


def test_decisions_come_along_to_a_new_folder_and_stay_tied_to_their_samples(tmp_path):
    audit(tmp_path / "a")
    written = b"Why;index;action\r\nblurred;4;drop\r\n;5;bin\r\n"
    (tmp_path / "a/decisions.csv").write_bytes(written)
    copy = wr.open_audit(tmp_path / "a").save(tmp_path / "b")
    assert (copy / "decisions.csv").read_bytes() == (tmp_path / "a/decisions.csv").read_bytes() == written
    assert on_labels(read(copy)) == {4: DROP}
    audit(copy, X[::-1], Y[::-1])
    assert read(copy).answers == {}


@pytest.mark.parametrize("overwrite", [False, True])
def test_decisions_that_come_along_never_replace_those_of_the_folder(overwrite, tmp_path, capsys):
    for name in "ab":
        audit(tmp_path / name)
    (tmp_path / "a/decisions.csv").write_text("why,index,action\nblurred,1,drop\n,2,keep\n,99,drop\n")
    change(tmp_path / "b", {2: DROP, 3: KEEP})
    for _ in range(2):
        folder = wr.open_audit(tmp_path / "a").save(tmp_path / "b", overwrite=overwrite)
    assert on_labels(read(folder)) == {1: DROP, 2: DROP, 3: KEEP} and read(folder).answers[2, "leak"] == KEEP
    table = pd.read_csv(folder / "decisions.csv")
    assert table["index"].tolist() == [1, 2, 99, 2, 3] and table["why"][0] == "blurred"
    assert "keeps its own" in capsys.readouterr().err


def test_lines_for_other_data_are_kept_apart_when_a_result_is_saved(tmp_path):
    audit(tmp_path / "a")
    change(tmp_path / "a", {1: DROP})
    result = wr.open_audit(tmp_path / "a")
    audit(tmp_path / "b", X + 1, Y)
    change(tmp_path / "b", {1: DROP, 2: DROP})
    result.save(tmp_path / "b", overwrite=True)
    assert on_labels(read(tmp_path / "b")) == {1: DROP} and len(read(tmp_path / "b").stale) == 2


def test_lines_written_for_a_later_audit_do_not_apply_to_an_earlier_result(tmp_path):
    for name, x in (("first.npz", X), ("second.npz", X + 1)):
        np.savez(tmp_path / name, x=x, y=Y)
    result = wr.audit(tmp_path / "first.npz", only="linf", out=tmp_path / "a", quiet=True)
    audit(tmp_path / "a", tmp_path / "second.npz")
    (tmp_path / "a/decisions.csv").write_text("index,action\n7,drop\n")
    found = read(result.save(tmp_path / "b"))
    assert found.answers == {} and len(found.stale) == 1
