import hashlib

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.embedding.samples import claims, logging_function, tickets, toy, unit
from wiggleroom.data.columns.free_text import readable
from wiggleroom.data.dataset import data_of
from wiggleroom.review.showing import Gallery


def side_by_side(table, *names):
    return unit(np.hstack([unit(toy(list(table[name]))) for name in names]))


def test_a_premise_and_its_claim_both_count():
    table = claims()
    data = wr.load(table, embed=toy)
    assert data.classes == ("contradicts", "follows", "open")
    np.testing.assert_allclose(data.x, side_by_side(table, "premise", "claim"), atol=1e-6)
    assert data_of(data).table["shown"].tolist() == list(table["premise"] + " | " + table["claim"])
    result = wr.audit(pd.concat([table, table[:1]], ignore_index=True), embed=toy, only="copies")
    assert wr.clean(result, duplicates=True)["index"].tolist() == [24]


def test_a_short_title_counts_and_dates_categories_and_the_labels_own_words_do_not():
    table = tickets().rename(columns={"team": "label"})
    count = len(table)
    table.insert(1, "title", [("Help", "Urgent", "Hello")[row % 3] for row in range(count)])
    table["sent"] = [f"Mon Apr 06 22:19:{row:02} PDT 2009" for row in range(count)]
    table["paid_by"] = [("by bank transfer", "with a credit card")[row % 2] for row in range(count)]
    table["meaning"] = "this is a question for the team of " + table["label"]
    table.loc[5, "label"] = "login"
    data = wr.load(table, embed=toy)
    np.testing.assert_allclose(data.x, side_by_side(table, "title", "message"), atol=1e-6)
    assert "Left out the columns sent, paid_by, meaning" in " ".join(data.notes)


def test_rows_differ_wherever_their_cells_do():
    rows = [
        ("a b", "c"),
        ("a", "b c"),
        ("c", "a b"),
        ("a b c", None),
        (None, "a b c"),
        ("a\x1fb", "c"),
        ("a", "b\x1fc"),
    ]
    table = pd.DataFrame([*rows, ("a\x1e b", "c"), (None, " ")], columns=["one", "two"]).assign(label=[0, 1, 0] * 3)
    given = []
    data = data_of(wr.load(table, embed=lambda texts: given.extend(texts) or toy(texts), text_column=["one", "two"]))
    assert len({bytes(digest) for digest in data.embedded.digests}) == len(data) == 8
    assert data.inputs.texts[:2] == ["a b\x1fc", "a\x1fb c"]
    assert all(text.count("\x1f") == 1 for text in data.inputs.texts[:8])
    assert len(np.unique(data.features.values[:5], axis=0)) == 5
    np.testing.assert_allclose(np.linalg.norm(data.features.values, axis=1), 1, atol=1e-6)
    assert all(text.isprintable() for text in [*given, *data.table["shown"]])


def test_one_column_has_the_digest_of_its_text():
    table = claims()
    data = data_of(wr.load(table, embed=toy, text_column=1, label_column="gold"))
    assert [bytes(digest) for digest in data.embedded.digests] == [
        hashlib.sha256(text.encode()).digest() for text in table["claim"]
    ]


@pytest.mark.parametrize("flags", [["--text-column", "claim,premise"], ["--text-column", "1", "--text-column", "0"]])
def test_named_columns_hold_for_the_held_out_set_and_for_cleaning(command, tmp_path, flags):
    table = claims().assign(remark=lambda table: [f"seen by one of us on day {row}" for row in table.index])
    pd.concat([table[:20], table[:1]]).to_csv("claims.csv", index=False)
    table[19:].to_csv("test.csv", index=False)
    flags = [*flags, "--label-column", "gold"]
    function, _ = logging_function(tmp_path)
    status, _, errors = command(
        "audit", "claims.csv", "--embed", function, *flags, "--against", "test.csv", "--only", "copies"
    )
    assert status == 0, errors
    result = wr.open_audit("claims-audit")
    np.testing.assert_allclose(result.data.x[:20], side_by_side(table[:20], "claim", "premise"), atol=1e-6)
    assert result.summary["against"]["exact_leaks"] == 1
    status, said, errors = command("clean", "claims-audit", "--duplicates", "--write", "cleaned.csv")
    assert status == 0 and "--text-column" in said, errors
    pd.testing.assert_frame_equal(pd.read_csv("cleaned.csv"), table[:20])


def test_a_table_of_two_texts_is_told_to_embed_them():
    with pytest.raises(wr.InputError, match="embed='auto'"):
        wr.load(tickets().assign(reply=lambda table: "we are on it " + table["id"]), label_column="team")


def test_a_column_of_emoji_is_text():
    table = pd.DataFrame({"post": ["😀🎉", "🍕", "😡😡", "💔"], "label": [0, 0, 1, 1]})
    np.testing.assert_allclose(wr.load(table, embed=toy).x, unit(toy(list(table["post"]))))


def test_findings_show_the_claim_after_a_long_premise(command, tmp_path):
    table = claims().assign(premise=lambda table: table["premise"] + " and so on" * 600)
    pd.concat([table, table[:1]]).to_csv("claims.csv", index=False)
    status, said, errors = command("audit", "claims.csv", "--embed", logging_function(tmp_path)[0], "--only", "copies")
    assert status == 0 and "… | Somebody is outside" in " ".join(said.split()), errors
    ending = f"… | {table['claim'][0]}"
    assert ending in (tmp_path / "claims-audit/report.html").read_text("utf-8")
    assert Gallery(data_of(wr.open_audit("claims-audit").data), pd.DataFrame()).shown(0).text.endswith(ending)


def test_a_long_column_leaves_room_to_show_the_others():
    assert readable("a" * 99 + "\x1fshort", 20) == "aaaaaaaaaaa… | short"
    assert readable("a" * 99 + "\x1f" + "b" * 99, 15) == "aaaaa… | bbbbb…"
