from itertools import pairwise, product

import numpy as np
import pytest
from scipy import sparse

import wiggleroom as wr
from tests import naive
from wiggleroom.perception import FiniteSpace, testing_accuracy


def random_space(seed, count=8):
    random = np.random.default_rng(seed)
    upper = np.triu(random.random((count, count)) < 0.1, 1) | np.diag(random.random(count - 1) < 0.8, 1)
    adjacency, weights = upper | upper.T, random.random(count) + 0.01
    return (
        FiniteSpace(sparse.coo_matrix(adjacency) if seed % 2 else adjacency, weights),
        adjacency,
        weights / weights.sum(),
        random,
    )


def path(count):
    return FiniteSpace(np.abs(np.subtract.outer(np.arange(count), np.arange(count))) <= 1)


@pytest.mark.parametrize("seed", range(40))
def test_definitions_agree_with_brute_force(seed):
    space, adjacency, weights, random = random_space(seed)
    labels, steps = random.integers(0, 2, 8), naive.graph_steps(adjacency)
    v = naive.vulnerability(adjacency, weights, labels)
    np.testing.assert_array_equal([space.steps(i) for i in range(8)], steps)
    np.testing.assert_array_equal(np.equal.outer(space.tiles(), space.tiles()), np.isfinite(steps))
    np.testing.assert_array_equal(space.latent_depth(labels), naive.nearest_other(steps, labels)[0] - 1)
    np.testing.assert_allclose(space.vulnerability(labels), v)
    np.testing.assert_allclose(space.curvature(), naive.curvature(adjacency, weights), atol=1e-14)
    rate = space.failure_rate(labels)
    assert rate == pytest.approx(naive.failure_rate(v, weights), abs=1e-12)
    assert space.is_coherent(labels, rate) and (rate == 0 or not space.is_coherent(labels, rate * 0.999))
    assert space.is_regular(labels) == space.is_coherent(labels) == (not v.any())
    assert space.curvature()[0] == pytest.approx(sum(space.ricci(0, j) * weights[j] for j in space.neighborhood(0)))
    for j in np.flatnonzero(np.isfinite(steps[0])):
        chain = space.chain(0, j)
        assert len(chain) == steps[0, j] + 1 and all(adjacency[a, b] for a, b in pairwise(chain))
    # Observation 3: curvature vanishes exactly where the tile is a clique, so that no chain can drift.
    for point, tile in enumerate(np.isfinite(steps)):
        assert (space.curvature()[point] == 0) == (steps[np.ix_(tile, tile)].max() <= 1)


@pytest.mark.parametrize("seed", range(30))
def test_generalisation_and_its_bounds(seed):
    space, adjacency, weights, random = random_space(seed)
    steps, samples, given = naive.graph_steps(adjacency), random.choice(8, 2, replace=False), [0, 1]
    margin = space.margin(samples, given)
    assert margin == steps[tuple(samples)]
    for n in (0, 1, 2):
        balls = steps[samples] <= n
        members = [
            c for c in map(np.array, product((0, 1), repeat=8)) if (c[balls[0]] == 0).all() and (c[balls[1]] == 1).all()
        ]
        assert bool(members) == (margin >= 2 * n + 1)
        assert space.generalizes(space.nearest_labels(samples, given), samples, given, n) == bool(members)
        thick = balls.any(axis=0)
        np.testing.assert_array_equal(space.thickening(samples, n), np.flatnonzero(thick))
        for labels in members if margin >= 2 * n + 2 else ():
            assert not (adjacency & np.not_equal.outer(labels, labels))[np.ix_(thick, thick)].any()  # Observations 1, 2
            rate = naive.failure_rate(naive.vulnerability(adjacency, weights, labels), weights)
            assert rate <= space.coherence_bound(samples, given, n) + 1e-12  # Corollary 1


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_thresholds_are_sharp(n):
    close, just = path(2 * n + 1), path(2 * n + 2)
    assert not close.generalizes(close.nearest_labels([0, 2 * n], ["a", "b"]), [0, 2 * n], ["a", "b"], n)
    ends = [0, 2 * n + 1]
    labels = just.nearest_labels(ends, [0, 1])
    assert just.generalizes(labels, ends, [0, 1], n)
    assert len(just.thickening(ends, n)) == len(just) and just.failure_rate(labels) > 0
    with pytest.raises(wr.InputError, match="2n \\+ 2"):
        just.coherence_bound(ends, [0, 1], n)


def test_small_worked_cases():
    np.testing.assert_allclose(path(3).curvature(), np.array([2, 4, 2]) / 27)
    assert path(5).ouroboros_pairs([0, 2, 3, 4], [0, 1, 0, 1]) == [(0, 2, 1)]
    apart = FiniteSpace(np.kron(np.eye(2), np.ones((2, 2))), [1, 1, 1, 5])
    assert apart.conceptual_accuracy([0, 1, 1, 1], [0, 0, 1, 1]) == 7 / 8
    assert apart.steps(0, 3) == np.inf and apart.latent_depth([0, 0, 1, 1]).tolist() == [np.inf] * 4
    assert testing_accuracy([0, 1, 1], [0, 1, 0]) == 2 / 3


def test_real_samples_are_vacuous_only_at_small_scales(digits):
    x, y = digits[0][:200], digits[1][:200]
    assert not FiniteSpace.from_samples(x).curvature().any()
    wide = FiniteSpace.from_samples(x, 75)
    assert wide.curvature().any() and 0 < wide.failure_rate(y) < wide.failure_rate(
        np.random.default_rng(0).permutation(y)
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[1, 1], [0, 1]],), "asymmetric"),
        ((sparse.csr_array([[1, 1], [0, 1]]),), "asymmetric"),
        ((np.eye(2), [1, -1]), "negative"),
        ((np.ones((2, 3)),), "square"),
        ((np.eye(2) * 0.5,), "0 and 1"),
    ],
)
def test_meaningless_spaces_are_refused(arguments, cause):
    with pytest.raises(wr.InputError, match=cause):
        FiniteSpace(*arguments)
