import numpy as np
import pytest

import wiggleroom as wr
from tests.data import formats

datasets = pytest.importorskip("datasets")

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 4, 4), np.uint8)


@pytest.fixture(params=["images", "vectors"])
def loaded(request):
    if request.param == "images":
        kind, cells = datasets.Image(), [{"bytes": formats.png(pixels), "path": None} for pixels in PIXELS]
    else:
        kind, cells = datasets.Sequence(datasets.Value("float64")), (PIXELS.reshape(6, -1) / 255).tolist()
    features = datasets.Features({"x": kind, "label": datasets.ClassLabel(names=["dog", "cat"])})
    return datasets.Dataset.from_dict({"x": cells, "label": [0, 1, -1, 0, 1, 0]}, features=features)


def test_a_stream_reads_as_the_loaded_set(loaded):
    stream = loaded.to_iterable_dataset(num_shards=2)
    for source in (loaded, stream, stream.filter(bool), datasets.IterableDatasetDict(train=stream)):
        data = wr.load(source, missing="drop")
        assert (data.classes, data.y.tolist()) == (("dog", "cat"), ["dog", "cat", "dog", "cat", "dog"])
        np.testing.assert_array_equal(data.x.reshape(5, 4, 4), PIXELS[[0, 1, 3, 4, 5]] / 255)


def test_a_transform_gets_a_note(loaded):
    def has_note(source):
        return any("transform" in note for note in wr.load(source, missing="drop").notes)

    assert has_note(loaded.with_transform(dict)) and not has_note(loaded.with_format("numpy"))
    loaded.set_transform(dict)
    assert has_note(loaded)
