"""The specification's values on real data sets. Large sets are whole only in the tests marked `slow`."""

import tarfile

import numpy as np
import pytest

import wiggleroom as wr
from wiggleroom.data.dataset import data_of


def check(result, r, hull, critical, linf, margin, medians=None, digits=1e-6):
    summary = result.summary
    assert (summary["l2"]["min_distance"], summary["hull"]["min_distance"]) == pytest.approx((r, hull), abs=1e-6)
    assert [summary["hull"][key] for key in ("local_critical", "global_critical", "unconverged")] == [*critical, 0]
    assert summary["linf"]["min_distance"] == linf
    assert summary["perception"]["conceptual_margin"] == margin
    if medians:
        assert result.samples[["l2_distance", "hull_distance"]].median().tolist() == pytest.approx(medians, abs=digits)


def check_other_k(result, sample, label, expected):
    data = result.data
    assert (result.summary["hull"]["sample"], result.summary["hull"]["class"]) == (sample, label)
    values = data_of(data).features.values
    point, members = values[sample] / 255, values[data.y == label] / 255
    members = members[np.argsort(np.linalg.norm(members - point, axis=1))]
    assert [wr.project(point, some).distance for some in (members[:2], members)] == pytest.approx(expected, abs=1e-6)


def test_digits():
    result = wr.audit("digits", only="hull,linf,perception")
    check(result, 1.179248, 0.867072, (0, 0), 7 / 16, 35)
    assert (result.summary["hull"]["sample"], result.summary["hull"]["class"]) == (823, "8")


def around(data, sample, label, others):
    """The first rows, and those on which the whole set's least distances rest, as an audit and its row numbers.

    They are `others`, the `sample` with the least hull distance, and the 784 of class `label` that span that hull.
    """
    values = data_of(data).features.values.reshape(len(data.y), -1)
    members = np.flatnonzero(data.y == label)
    nearest = members[np.argsort(np.linalg.norm(values[members] - 1.0 * values[sample], axis=1))[:784]]
    rows = np.unique([*range(2000), *nearest, sample, *others])
    return wr.audit(values[rows].reshape(-1, 28, 28), data.y[rows], only="hull,linf,perception").summary, rows


def test_a_part_of_fashion_mnist_has_its_least_distances(fashion):
    pairs = {"l2": [202, 17242], "linf": [28680, 37753], "perception": [567, 37463]}
    summary, rows = around(wr.load(fashion), 17242, "0", np.ravel(list(pairs.values())))
    assert {part: rows[summary[part]["pair"]].tolist() for part in pairs} == pairs
    assert [summary[part]["min_distance"] for part in ("l2", "hull")] == pytest.approx([1.598755, 0.906025], abs=1e-6)
    assert (summary["linf"]["min_distance"], summary["perception"]["conceptual_margin"]) == (81 / 255, 30)
    assert (rows[summary["hull"]["sample"]], summary["hull"]["unconverged"]) == (17242, 0)


def test_a_part_of_mnist_has_its_least_distances(real_data):
    summary, rows = around(wr.load(real_data / "mnist"), 37834, "1", [12132, 32835])
    assert rows[summary["l2"]["pair"]].tolist() == [12132, 32835]
    assert [summary[part]["min_distance"] for part in ("l2", "hull")] == pytest.approx([2.398708, 1.653608], abs=1e-6)
    assert (rows[summary["hull"]["sample"]], summary["hull"]["unconverged"]) == (37834, 0)


def check_fashion_band(band):
    assert (band["at_most"] - band["at_least"])[band["at_most"] > 0.92].max() <= 0.01
    at_least, at_most = (np.interp([1.812, 2.2], band["epsilon"], band[line]) for line in ("at_least", "at_most"))
    assert round(at_least[0], 3) <= 0.932 and round(at_most[0], 3) >= 0.933
    assert at_least[1] >= 0.803 and at_most[1] <= 0.835


@pytest.mark.slow
def test_fashion_mnist(fashion):
    result = wr.audit(fashion, memory="2G")
    check(result, 1.598755, 0.906025, (807, 0), 81 / 255, 30, (4.417680, 3.193657))
    pairs = [result.summary[part]["pair"] for part in ("l2", "linf", "perception")]
    assert pairs == [[202, 17242], [28680, 37753], [567, 37463]]
    check_other_k(result, 17242, "0", (1.450337, 0.901977))
    check_fashion_band(result.ceiling("l2"))


@pytest.mark.slow
def test_mnist(real_data):
    result = wr.audit(real_data / "mnist", only="hull,linf,perception")
    check(result, 2.398708, 1.653608, (0, 0), 188 / 255, 70, (6.041008, 4.281527))
    assert result.summary["l2"]["pair"] == [12132, 32835]
    check_other_k(result, 37834, "1", (2.050102, 1.599162))


def test_mnist_threes_against_sevens(real_data):
    data = wr.load(real_data / "mnist")
    rows = np.concatenate([np.flatnonzero(data.y == label)[:2000] for label in "37"])
    result = wr.audit(
        data_of(data).features.take(rows), data.y[rows], only="linf", epsilon=["l2:3.0", "l2:3.8", "l2:4.0", "l2:4.6"]
    )
    expected = ((991, 58), (35055, 478), (77078, 701), (544165, 1531))
    for found, (edges, matching) in zip(result.summary["ceiling"]["requested"], expected, strict=True):
        assert (found["edges"], found["at_most"], found["at_least"]) == (edges, *[(4000 - matching) / 4000] * 2)


@pytest.mark.slow
def test_cifar_jpeg_copy(real_data, tmp_path):
    with tarfile.open(real_data / "cifar10-jpeg.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    result = wr.audit(tmp_path / "cifar10-jpeg", only="hull,linf,perception")
    local = pytest.approx(28313, abs=5)
    check(result, 2.779598, 0.518890, (local, 199), 53 / 255, 16, (9.4453, 6.4260), digits=1e-4)
    found = result.summary["hull"]
    check_other_k(result, found["sample"], found["class"], (2.662571, 0.488571))
    points = result.critical_points("global")
    assert np.isin(points.labels, ["airplane", "bird", "deer", "frog", "ship"]).sum() == 197
    assert np.mean(points.hull_classes[points.labels == "ship"] == "airplane") == pytest.approx(0.418, abs=1e-3)
