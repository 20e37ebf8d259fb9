import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import wiggleroom as wr
from tests import naive
from wiggleroom.perception import WeberLine


@pytest.mark.parametrize(
    ("k", "gamma", "bound", "rate", "curvature"),
    [
        (0.02, 0.5, 0.0174014, 0.00580051, 2.63422e-6),
        (0.08, 1, 0.0637058, 0.0212489, 1.28079e-4),
        (0.5, 1, 0.311884, 0.104460, 0.0124841),
        (1, 0.5, 0.566374, 0.193978, 0.0632825),
    ],
)
def test_example_3(k, gamma, bound, rate, curvature):
    line = WeberLine(k, stats.halfnorm(scale=0.5**0.5))
    assert line.mass(gamma) == pytest.approx(special.erf(line.w * gamma) - special.erf(gamma / line.w))
    assert [line.mass(gamma), line.failure_rate(gamma), line.curvature(gamma)] == pytest.approx(
        [bound, rate, curvature], rel=5e-6
    )
    assert line.is_coherent(gamma, bound, 0) and not line.is_coherent(gamma)


def test_log_uniform_forms():
    line, p = WeberLine(0.3, stats.loguniform(1, 1000)), np.log(1.3) / np.log(1000)
    assert line.curvature([20, 50]) == pytest.approx(4 * p**3)
    assert line.failure_rate(30) == pytest.approx(2 * p / 3)


def test_steps_are_exact_at_ties():
    assert WeberLine(9).steps(1, 1000) == 4
    line = WeberLine(0.1)
    assert [line.steps(1, y) for y in (1, 1.09, 1.1, 1.21, 1.331)] == [0, 1, 2, 3, 4]
    x, y = np.random.default_rng(0).integers(1, 130, (2, 300))
    steps = np.array([naive.weber_steps(int(a), int(b), Fraction(11, 10), 0) for a, b in zip(x, y, strict=True)])
    np.testing.assert_array_equal(line.steps(x, y), steps)
    for n in (1, 2, 9):
        np.testing.assert_array_equal(line.gate(x, y, n), steps <= n)
    assert line.neighborhood(11) == (10, 12.1)
    assert line.latent_depth([1, 1.21, 1.4], 1.21).tolist() == [2, 0, 1]


def test_example_5_is_conceptually_coherent():
    line = WeberLine(0.1, stats.rv_histogram(([1, 0, 1], [1, 1.2, 2, 2.6]), density=True))
    samples, labels = [1.05, 1.15, 2.1, 2.3, 2.5], [1, 1, 2, 2, 2]
    assert line.margin(samples, labels) > 3 and line.coverage(samples) == pytest.approx(1)
    assert line.coherence_bound(samples, labels) == pytest.approx(0)
    assert line.failure_rate(1.6) == 0 < line.failure_rate(1.1)


def test_a_discrete_measure_is_a_finite_space():
    line, points, weights = WeberLine(0.5, stats.randint(1, 13)), np.arange(1, 13), np.full(12, 1 / 12)
    adjacency = 2 * np.maximum.outer(points, points) < 3 * np.minimum.outer(points, points)
    v = naive.vulnerability(adjacency, weights, points >= 6)
    np.testing.assert_allclose(line.vulnerability(points, 6), v, atol=1e-15)
    np.testing.assert_allclose(line.curvature(points), naive.curvature(adjacency, weights), atol=1e-15)
    assert line.failure_rate(6) == pytest.approx(naive.failure_rate(v, weights))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: WeberLine(0), "k must be positive"),
        (lambda: WeberLine(0.1, stats.norm()), "at or below 0"),
        (lambda: WeberLine(0.1).steps(0, 1), "positive"),
        (lambda: WeberLine(0.1).curvature(1), "needs a measure"),
    ],
)
def test_meaningless_settings_are_refused(make, cause):
    with pytest.raises(wr.InputError, match=cause):
        make()


def test_the_worked_examples_run(tmp_path, monkeypatch, capsys):
    script = Path(__file__).parents[2] / "examples" / "perception.py"
    monkeypatch.setattr("sys.argv", [str(script), str(tmp_path)])
    runpy.run_path(str(script), run_name="__main__")
    assert len(list(tmp_path.glob("example-*.png"))) == 6
    assert "0.104460" in capsys.readouterr().out
