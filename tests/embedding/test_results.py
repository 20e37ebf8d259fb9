import shutil

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.embedding import samples
from tests.embedding.samples import logging_function, photo, photo_folder, tickets, toy, weighted_function
from wiggleroom.data.digests import input_digests
from wiggleroom.data.labelled import Numbers
from wiggleroom.formats.reading import Photos
from wiggleroom.results.previews import Previews
from wiggleroom.results.result import result_of


def test_a_result_of_photos_needs_no_model_and_shows_them(tmp_path):
    folder = photo_folder(tmp_path / "photos")
    (folder / "green/000.png").write_bytes(b"no image")
    held_out = photo_folder(tmp_path / "test", 4, start=11)
    function, _ = logging_function(tmp_path)
    out = tmp_path / "out"
    result = wr.audit(folder, embed=function, against=held_out, only="labels,hull", out=out)
    assert result.summary["data"]["embedding"]["features"] == 27 and result.summary["against"]["exact_leaks"] == 1
    row = result.summary["l2"]["pair"][0]
    assert result.samples["id"][row] in result._repr_html_() and "embeddings of the images" in repr(result)
    thumbnail = Previews(result_of(result)).of_row(row).pixels
    assert thumbnail.shape == (96, 96, 3) and (thumbnail[0] == 255).all() and (thumbnail[48] < 255).any()

    (tmp_path / "mine.py").unlink()
    shutil.rmtree(tmp_path / "cache")
    opened = result_of(wr.open_audit(out))
    assert isinstance(opened.data.inputs, Photos) and isinstance(opened.held_out.inputs, Photos)
    moved = folder.rename(tmp_path / "moved")
    without = result_of(wr.open_audit(out)).data
    assert isinstance(without.inputs, Numbers) and (input_digests(without) == input_digests(opened.data)).all()
    np.testing.assert_array_equal(wr.open_audit(out).data.x, result.data.x)
    assert isinstance(result_of(wr.open_audit(out, data=moved)).data.inputs, Photos)
    photo(99, 2).save(moved / "red/000.png")
    with pytest.raises(wr.InputError, match="has changed"):
        _ = wr.open_audit(out, data=moved).data
    np.save(out / "data.npy", np.load(out / "data.npy")[::-1])
    with pytest.raises(wr.InputError, match="damaged"):
        _ = wr.open_audit(out).data


def test_a_lost_cache_does_not_make_other_data(tmp_path, monkeypatch, capsys):
    function, _ = logging_function(tmp_path)
    options = {"only": "labels", "out": tmp_path / "out"}
    wr.audit(tickets(), embed=function, **options)
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setattr(samples, "toy", lambda texts: toy(texts) + 1e-6)
    wr.audit(tickets(), embed=function, **options)
    assert "reusing" in capsys.readouterr().err
    with pytest.raises(wr.InputError, match="other data"):
        wr.audit(tickets().replace("charged", "billed", regex=True), embed=function, **options)


@pytest.mark.parametrize("loses_cache", [False, True])
def test_vectors_of_old_and_new_weights_never_meet(tmp_path, loses_cache):
    table = tickets()
    options = {"embed": weighted_function(tmp_path, 0)[0], "only": "linf", "out": tmp_path / "out"}
    data = wr.audit(table[::2], **options).data
    assert wr.audit(data, against=table[1::2], only="linf").summary["against"]["samples"] == 30
    weighted_function(tmp_path, 1)
    if loses_cache:
        shutil.rmtree(tmp_path / "cache")
    with pytest.raises(wr.InputError, match="other vectors than it gave the data"):
        wr.audit(data, against=table[1::2], only="linf")
    with pytest.raises(wr.InputError, match="other vectors of these samples"):
        wr.audit(table[::2], **options)


def test_bare_functions_are_told_apart_by_their_vectors(tmp_path):
    table = tickets()
    data = wr.load(table, embed=lambda texts: toy(texts))
    result = wr.audit(data, against=table.iloc[[0, 30]], only="labels", out=tmp_path / "out")
    assert result.summary["against"]["exact_leaks"] == 2
    with pytest.raises(wr.InputError, match="other vectors"):
        wr.audit(table, embed=lambda texts: toy(texts) + 1, only="labels", out=tmp_path / "out")
    with pytest.raises(wr.InputError, match="not transformed like"):
        wr.audit(data, against=wr.load(table[::2], embed=toy), only="labels")


def test_texts_are_shown_and_their_drop_list_is_checked_without_the_model(command, tmp_path):
    table = tickets().drop(columns="id")
    table.loc[3, "team"] = "login"
    table.to_csv("tickets.csv", index=False)
    function, encoded = logging_function(tmp_path)
    status, said, _ = command("audit", "tickets.csv", "--embed", function, "--only", "labels")
    assert status == 0 and "embeddings of the texts" in " ".join(said.split())
    assert pd.read_csv("tickets-audit/suspects.csv")["shown"][0] == table["message"][3]
    assert table["message"][3] in (tmp_path / "tickets-audit/report.html").read_text("utf-8")

    encoded()
    shutil.rmtree(tmp_path / "cache")
    drops = wr.clean(wr.open_audit("tickets-audit"), suspects=1)
    assert drops["index"].tolist() == [3]
    assert len(wr.load("tickets.csv", embed=toy, exclude=drops)) == len(table) - 1
    table.loc[3, "message"] = "another text stands here"
    with pytest.raises(wr.InputError, match="other samples"):
        wr.load(table, embed=toy, exclude=drops)
    assert encoded() == 0
