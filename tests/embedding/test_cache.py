import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import wiggleroom as wr
from tests.embedding import samples
from tests.embedding.samples import logging_function, photo_folder, tickets, weighted_function
from wiggleroom.data.dataset import data_of
from wiggleroom.data.digests import photo_digest
from wiggleroom.embedding.cache import Cached, VectorCache
from wiggleroom.embedding.choosing import encoder_for
from wiggleroom.options.reading import ReadingOptions

CHECKED = 3  # of the cached samples, which a function embeds again


@pytest.fixture
def setup(tmp_path):
    return photo_folder(tmp_path / "photos", 40), *logging_function(tmp_path)


def test_only_new_content_is_embedded(setup, tmp_path):
    folder, function, encoded = setup
    first = data_of(wr.load(folder, embed=function))
    assert encoded() == 40
    again = data_of(wr.load(folder, embed=function))
    assert encoded() == CHECKED and again.fingerprint == first.fingerprint
    np.testing.assert_array_equal(again.miniatures, first.miniatures)
    photo_folder(folder, 10, start=40)
    (folder / "red/copy.png").write_bytes((folder / "red/040.png").read_bytes())
    wr.load(folder, embed=function)
    assert encoded() == 10 + CHECKED
    wr.load(folder, embed=function, size=8)
    assert encoded() == 50
    (tmp_path / "mine.py").write_text(samples.FUNCTION_FILE + "# another revision")
    wr.load(folder, embed=function)
    assert encoded() == 50


def test_an_interrupted_run_carries_on(setup, monkeypatch):
    folder, function, encoded = setup
    toy = samples.toy
    turns = iter([True, False])

    def interrupted(images):
        if next(turns):
            return toy(images)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(samples, "toy", interrupted)
        wr.load(folder, embed=function)
    encoded()
    assert len(wr.load(folder, embed=function)) == 40 and encoded() == 24 + CHECKED


def test_a_damaged_or_unwritable_cache_stops_nothing(setup, tmp_path, monkeypatch, capsys):
    folder, function, encoded = setup
    expected = wr.load(folder, embed=function).x
    (file,) = (tmp_path / "cache/embeddings").iterdir()
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE vectors SET vector = zeroblob(108) WHERE rowid = 1")
    np.testing.assert_array_equal(wr.load(folder, embed=function).x, expected)
    assert encoded() == 41 + CHECKED
    file.write_bytes(b"rubbish" * 999)
    for _ in range(2):
        np.testing.assert_array_equal(wr.load(folder, embed=function).x, expected)
    assert encoded() == 40 + CHECKED
    monkeypatch.setenv("WIGGLEROOM_CACHE", str(file))
    np.testing.assert_array_equal(wr.load(folder, embed=function).x, expected)
    assert "not cached" in capsys.readouterr().err


def test_vectors_can_be_put_in_from_elsewhere(setup):
    folder, function, encoded = setup
    cache = VectorCache(encoder_for(ReadingOptions(embed=function), photos=True))
    files = sorted(folder.glob("*/*"))
    vectors = np.float32(samples.unit(samples.toy([Image.open(file) for file in files])))
    cache.put({photo_digest(file): Cached(vector) for file, vector in zip(files, vectors, strict=True)})
    data = wr.load(folder, embed=function)
    assert encoded() == CHECKED and data_of(data).miniatures.any(axis=(1, 2, 3)).all()
    np.testing.assert_array_equal(data.x, vectors)


def test_new_weights_of_a_function_give_new_vectors(tmp_path, capsys):
    folder = photo_folder(tmp_path / "photos")
    for seed, is_new in ((0, False), (1, True), (1, False), (0, True)):
        function, reference = weighted_function(tmp_path, seed)
        data = wr.load(folder, embed=function)
        np.testing.assert_allclose(data.x, reference([Image.open(folder / name) for name in data.ids]), atol=1e-6)
        assert ("afresh" in capsys.readouterr().err) == is_new


def test_a_few_stale_vectors_among_many_new_ones_are_noticed(tmp_path):
    table = tickets()
    wr.load(table.iloc[[7, 8, 33]], embed=weighted_function(tmp_path, 0)[0])
    function, reference = weighted_function(tmp_path, 1)
    wr.load(table.drop([7, 8, 33]), embed=function)
    np.testing.assert_allclose(wr.load(table, embed=function).x, reference(list(table["message"])), atol=1e-6)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_only_its_owner_can_read_the_cache(setup, tmp_path):
    folder, function, _ = setup
    cache = tmp_path / "cache/embeddings"
    for _ in ("new", "left open by an earlier release"):
        wr.load(folder, embed=function)
        (file,) = cache.iterdir()
        assert (cache.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
        cache.chmod(0o755)
        file.chmod(0o644)
