import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import quad
from sklearn.model_selection import cross_val_score

import wiggleroom as wr
from tests import naive
from wiggleroom.perception import NearestInSteps, Observer, laws
from wiggleroom.results.result import result_of
from wiggleroom.robustness.perception import observer_of

SPECS = [
    "weber",
    "weber:k=0.08,dark=13/255,lattice=true",
    "masking",
    "masking:lattice=true",
    "gsdf",
    "gsdf:white=5,lattice=true",
]


@pytest.mark.parametrize(
    ("k", "dark", "isolated", "steps"),
    [(0.02, 0, 51, [math.inf, 51, 42]), (0.02, 51, 0, [116, 28, 31]), (0.08, 13, 0, [47, 9, 9])],
)
def test_lattice_table(k, dark, isolated, steps):
    observer = Observer.weber(k, dark / 255, lattice=True)
    assert [observer.steps(np.uint8(a), np.uint8(b)) for a, b in ((0, 255), (64, 128), (128, 255))] == steps
    low, high = observer.bounds(np.arange(256, dtype=np.uint8))
    assert np.sum(low == high) == isolated


def test_the_laws():
    assert laws.gsdf_index(130.0662) == pytest.approx(512.0, abs=0.05)

    def threshold(g):
        return 17 * (1 - math.sqrt(g / 127)) + 3 if g <= 127 else 3 * (g - 127) / 128 + 3

    for level in (1, 90, 127, 200, 255):
        integral = quad(lambda g: 1 / threshold(g), 0, level, points=[min(level, 127)])[0]
        assert Observer.masking()(level / 255) == pytest.approx(integral)


@pytest.mark.parametrize(("dtype", "top"), [(np.uint8, 255), (np.uint16, 65535), (np.float64, 1000)])
@pytest.mark.parametrize(("k", "dark"), [("1/4", "1/5"), ("1", "0")])
def test_audited_steps_are_exact(dtype, top, k, dark):
    random = np.random.default_rng(0)
    levels = random.choice([0, 4, 5, 8, 10, 13, 16, 20, 25, 51], (50, 1, 3)) * (top // 51)
    levels[0, 0, 0] = 1
    x, y = levels / top if dtype is np.float64 else levels.astype(dtype), np.arange(50) % 3
    pair = {
        (a, b): naive.weber_steps(Fraction(int(a), top), Fraction(int(b), top), 1 + Fraction(k), Fraction(dark))
        for a in np.unique(levels)
        for b in np.unique(levels)
    }
    table = np.array(
        [[max(map(pair.get, zip(a.ravel(), b.ravel(), strict=True))) for a in levels] for b in levels], float
    )
    result = wr.audit(x, y, only="perception", observer=f"weber:k={k},dark={dark}")
    np.testing.assert_array_equal(result.samples["steps"], naive.nearest_other(table, y)[0])
    assert result_of(result).arrays("margins")["steps"][0, 1] == table[np.ix_(y == 0, y == 1)].min()


@pytest.mark.parametrize("spec", [*SPECS, Observer(lambda v: 20 * math.sqrt(v), "root")])
def test_chains_and_walks_are_made_of_doppelgangers(spec):
    observer = Observer.parse(spec)
    x, y = np.random.default_rng(1).integers(0, 256, (2, 4, 5), np.uint8)
    chain = observer.chain(x, y)
    goal = chain[:100][-1]  # A walk over hundreds of steps takes seconds.
    walk = observer.random_walk(x, goal, seed=3)
    assert len(chain) == observer.steps(x, y) + 1 and len(walk) >= observer.steps(x, goal)
    np.testing.assert_array_equal(chain[[0, -1]], [x / 255, y / 255])
    np.testing.assert_array_equal(walk, observer.random_walk(x, goal, seed=3))
    drawn = observer.doppelgangers(x, 20)
    for a, b in (*pairwise(chain), *pairwise([*walk, goal]), *((x, image) for image in drawn)):
        assert np.abs(observer(a) - observer(b)).max() < 1
    if observer.lattice:
        np.testing.assert_allclose(chain * 255, np.rint(chain * 255), atol=1e-9)
    images = np.random.default_rng(2).integers(0, 256, (12, 2, 2), np.uint8)
    table = np.array([[observer.steps(a, b) for a in images] for b in images])
    found = wr.audit(images, np.arange(12) % 2, only="perception", observer=observer).samples["steps"]
    np.testing.assert_array_equal(found, naive.nearest_other(table, np.arange(12) % 2)[0])


def test_black_is_isolated_under_the_literal_law():
    x = np.array([0, 0, 9, 200], np.uint8).reshape(4, 1, 1)
    found = wr.audit(x, [0, 0, 1, 1], observer="weber:dark=0", only="perception").summary["perception"]
    assert (found["conceptual_margin"], found["max_order"], found["regular"]) == ("inf", "inf", True)
    with pytest.raises(wr.InputError, match="different tiles"):
        Observer.weber(dark=0).chain(x[0], x[2])


def test_an_own_observer_outlives_its_file(tmp_path, digits):
    (file := tmp_path / "eye.py").write_text("def phi(x):\n    return 30 * x\n")
    wr.audit(digits[0][:99], digits[1][:99], observer=f"{file}:phi", only="perception", out=tmp_path / "out")
    file.unlink()
    assert observer_of(result_of(wr.open_audit(tmp_path / "out"))).steps(0, 0.5) == 16


def test_the_classifier_keeps_its_certificate(digits):
    x, y = digits
    model, observer = NearestInSteps().fit(x[:300], y[:300]), Observer.weber()
    assert model.order_ == (model.margin_ - 1) // 2 == model.certified_depth(x[:300]).min()
    tests = x[300:340]
    nearest = [np.abs(observer(x[:300]) - observer(image)).max(axis=(1, 2)) for image in tests]
    predicted, depths = model.predict(tests), model.certified_depth(tests)
    for gaps, label in zip(nearest, predicted, strict=True):
        assert gaps[y[:300] == label].min() == pytest.approx(gaps.min())
    for image, label, depth in list(zip(tests, predicted, depths, strict=True))[:12]:
        low, high = observer.bounds(image, int(depth))
        assert (model.predict(x[:300][y[:300] != label].clip(low, high)) == label).all()
    assert depths.max() > 3 and cross_val_score(NearestInSteps("masking"), x[:300], y[:300], cv=2).mean() > 0.7


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("weber:k=0", "k must be positive"),
        ("weber:k=abc", "Weber constant"),
        ("weber:dark=-1", "dark"),
        ("weber:q=1", "no setting 'q'"),
        ("gsdf:black=9,white=1", "black"),
        ("eye", "not one of"),
        (lambda x: -x, "falls"),
        (lambda x: np.sqrt(x - 0.5), "NaN"),
    ],
)
def test_meaningless_observers_are_refused(spec, cause):
    with pytest.raises(wr.InputError, match=cause):
        Observer.parse(spec)
