import tracemalloc

import numpy as np
import pytest

import wiggleroom as wr
from tests.cases import blobs
from wiggleroom._core import memory


def test_a_container_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    for name, text in {
        "memory.max": 900 << 20,
        "memory.current": 600 << 20,
        "memory.stat": f"inactive_file {100 << 20}",
    }.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.budget(None) == 200 << 20


def test_sizes():
    assert [memory.budget(size) for size in ("1G", "1.5 GiB", "512mb", 1 << 25)] == [1 << 30, 3 << 29, 1 << 29, 1 << 25]
    for size in ("lots", "-1G", "1K"):
        with pytest.raises(wr.InputError, match="--memory"):
            memory.budget(size)


@pytest.mark.parametrize(
    ("count", "features", "classes"), [(16000, 16, 2), (4000, 16, 400), (120, 50000, 4), (40000, 3, 2)]
)
def test_the_budget_bounds_what_is_allocated(count, features, classes):
    data = wr.load(*blobs(count, features, classes))
    wr.audit(*blobs(), only="hull")  # Compile first.
    tracemalloc.start()
    wr.audit(data, only="hull", memory="128M", threads=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (128 << 20) + 700 * count


def test_copies_past_the_budget_go_to_disk_and_change_nothing():
    x = np.random.default_rng(0).integers(0, 65536, (600, 60, 60), np.uint16)
    y, options = np.arange(600) % 2, {"only": "ceiling,perception", "against": (x[:9], np.zeros(9))}
    assert wr.audit(x, y, memory="16M", **options).summary == wr.audit(x, y, memory="1G", **options).summary
    assert isinstance(memory.data_sized((5 << 20,), np.uint8, 16 << 20).base, np.memmap)
