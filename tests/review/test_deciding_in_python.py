"""`wr.decide`, the order that learns from it, and `clean --relabel-above`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.review.driving import answers


@pytest.fixture(scope="module")
def audited_pets(tmp_path_factory):
    """Rows 1 to 6 have labels that stand out. Rows 300 to 329 lie together, and have one wrong label."""
    random = np.random.default_rng(0)
    classes = np.append(np.arange(300) % 3, [0] * 30)
    x = random.normal(size=(330, 4)) + 4 * np.eye(4)[classes]
    x[300:] = random.normal(size=(30, 4)) / 2 + [2, 2, 0, 3]
    classes[1:7] = (classes[1:7] + 1) % 3
    table = pd.DataFrame(x, columns=list("abcd")).assign(label=np.array(["cat", "dog", "eel"])[classes])
    table = table.assign(id=[f"pet-{row}" for row in range(330)])
    root = tmp_path_factory.mktemp("pets")
    table.to_csv(root / "pets.csv", index=False)
    return wr.audit(root / "pets.csv", only="labels", exclude=[0], out=root / "out", quiet=True).save(root / "out")


@pytest.fixture
def folder(audited_pets, tmp_path):
    return shutil.copytree(audited_pets, tmp_path / "out")


def table(*lines, columns="index action label"):
    return pd.DataFrame(lines, columns=columns.split())


def test_decisions_are_recorded_as_the_page_does(folder):
    result = wr.open_audit(folder)
    lines = [(1, None, "relabel", "dog"), (None, "pet-2", "Drop", None), (9, "pet-9", "relabel", "cat")]
    wr.decide(result, table(*lines, (10, None, None, None), (11, None, "keep", "eel"), columns="index id action label"))
    assert answers(folder) == {(1, "label"): "dog", (2, "label"): "drop", (9, "label"): "keep", (11, "label"): "keep"}
    wr.decide(result, table((2, "keep", "label"), (11, "drop", "leak"), (12, "drop", ""), columns="index action about"))
    assert wr.clean(result, decisions=True)["index"].tolist() == [0, 11, 12]
    wr.decide(result, table((12, "keep", None)))
    assert wr.clean(result, decisions=True)["index"].tolist() == [0, 11]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ((2, "bin", None), "keep, drop or relabel"),
        ((2, "relabel", None), "needs a label"),
        ((2, "relabel", "cow"), "no class 'cow'"),
        ((999, "keep", None), "no such row"),
        ((-1, "keep", None), "row number"),
        ((0, "keep", None), "not audited"),
        ((None, "keep", None), "names no sample"),
    ],
)
def test_one_unclear_row_records_nothing(folder, line, message):
    with pytest.raises(wr.InputError, match=message):
        wr.decide(wr.open_audit(folder), table((1, "drop", None), line))
    assert answers(folder) == {}


def test_deciding_needs_a_table_and_the_folder_of_that_data(folder):
    result, one = wr.open_audit(folder), table((1, "drop", None))
    for other in (one.drop(columns="index"), one.drop(columns="action"), "decisions.csv"):
        with pytest.raises(wr.InputError, match="DataFrame with the columns"):
            wr.decide(result, other)
    unsaved = wr.audit([0, 1, 5, 7], list("aabb"), only="linf")
    with pytest.raises(wr.InputError, match="Save it"):
        wr.decide(unsaved, one)
    unsaved.save(folder, overwrite=True)
    with pytest.raises(wr.InputError, match="other data"):
        wr.decide(result, one)
    assert answers(folder) == {}


def test_the_suspects_learn_and_put_the_decided_last(folder):
    result = wr.open_audit(folder)
    before = result.suspects
    assert before["decided"].isna().all() and before["doubt"].is_monotonic_decreasing
    wr.decide(
        result, table((1, "keep", None), (2, "drop", None), *((row, "relabel", "dog") for row in range(300, 315)))
    )
    after = result.suspects
    assert after["decided"].fillna("").tolist() == [""] * (len(after) - 17) + ["keep", "drop", *["relabel"] * 15]
    found = [order["index"][~order["index"].between(300, 314)].head(20).ge(315).sum() for order in (before, after)]
    assert found[1] > found[0] + 3
    assert after["doubt"].tolist() == result.samples["doubt"][after["index"]].tolist()
    assert pd.read_csv(folder / "suspects.csv")["index"].tolist() == after["index"].tolist()
    assert wr.open_audit(folder).suspects.equals(after)


def test_a_result_with_no_neighbour_lists_keeps_its_order(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "compatibility" / "format-1-full", tmp_path / "old")
    result = wr.open_audit(folder)
    rows, summary = result.suspects["index"].tolist(), (folder / "summary.json").read_text()
    wr.decide(result, table((rows[2], "drop", None)))
    assert wr.open_audit(folder).suspects["index"].tolist() == [*rows[:2], *rows[3:], rows[2]]
    assert (folder / "summary.json").read_text() == summary
    with pytest.raises(wr.InputError, match="Audit the data again"):
        wr.clean(result, relabel_above=0.5)


def test_relabel_above_gives_the_likely_label_to_the_undecided(folder, command):
    result = wr.open_audit(folder)
    samples = result.samples[1:]
    over = samples[samples["doubt"] > 0.8]
    expected = samples["label"].mask(samples["doubt"] > 0.8, samples["likely_label"])
    assert len(over) >= 5 and wr.cleaned(result, relabel_above=0.8).y.tolist() == expected.tolist()
    assert not set(wr.clean(result, relabel_above=0.8, suspects=3)["index"]) & set(over["index"])
    assert wr.clean(result, relabel_above=0.8, protect="cat").attrs["relabelled"] == sum(over["label"] != "cat")

    kept, dropped = over["index"][:2]
    wr.decide(result, table((kept, "keep", None), (dropped, "drop", None), (9, "relabel", "eel")))
    status, out, _ = command("clean", folder, "--decisions", "--relabel-above", "0.8", "--write", "new.csv")
    expected[[kept, 9]] = samples["label"][kept], "eel"
    assert status == 0 and pd.read_csv("new.csv")["label"].tolist() == expected.drop(dropped).tolist()
    assert f"1 as you decided, and {len(over) - 2} by doubt alone" in " ".join(out.split())


@pytest.mark.parametrize("value", [90, -0.1, "high", float("nan"), True])
def test_relabel_above_takes_a_doubt(audited_pets, value):
    with pytest.raises(wr.InputError, match="--relabel-above"):
        wr.clean(wr.open_audit(audited_pets), relabel_above=value)


def test_relabelling_by_raw_pixels_gets_a_warning(audited_photos, audited_pets):
    for folder, is_warned in ((audited_photos, True), (audited_pets, False)):
        assert bool(wr.clean(wr.open_audit(folder), relabel_above=0.9).attrs["warnings"]) == is_warned
