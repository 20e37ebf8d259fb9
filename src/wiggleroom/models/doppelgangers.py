"""A model under an observer: how often Doppelgängers change its label, and how many steps it takes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.exact import clopper_pearson
from wiggleroom._core.types import Array, Arrays
from wiggleroom.models.accuracy import Tested
from wiggleroom.models.attacks.target import Target
from wiggleroom.models.latent_depth import DepthSearch
from wiggleroom.models.plan import Probe
from wiggleroom.perception.coherence import failure_rate
from wiggleroom.perception.observer import Observer
from wiggleroom.results.previews import spaced_links, thumbnails
from wiggleroom.results.probes import LatentDepth, ModelPerception

_SHOWN_LINKS = 10
_SHOWN_DEPTH = 4  # A chain of about this length is easy to follow.


class Perceived(NamedTuple):
    record: ModelPerception
    columns: Arrays  # of the probe's table
    example_chain: Arrays  # for the report; empty if there is none


class _Example(NamedTuple):
    awkwardness: float
    number: int  # among the tested samples
    image: Array
    witness: Array


def perceive(probe: Probe, tested: Tested, observer: Observer, target: Target) -> Perceived:
    """Flips for any model, and depths for one that has gradients or is linear."""
    flips = _count_flips(probe, tested, observer)
    record = _flip_record(flips, probe.plan.draws, observer)
    columns = {"flip_share": flips / probe.plan.draws}
    affine = target.linear_form
    if affine is None and not probe.model.differentiable:
        return Perceived(record, columns, {})

    search = DepthSearch(probe.model, target.logits, observer, affine)
    depths, example = _search_depths(probe, tested, search)
    depths[flips > 0] = 0  # A random draw is a witness too.
    record = record.changed(attacked_share=np.mean(depths == 0), latent_depth=_depth_record(depths, affine is not None))
    chain = {} if example is None else _example_chain(probe, tested, search, example)
    return Perceived(record, columns | {"latent_depth": depths}, chain)


def _count_flips(probe: Probe, tested: Tested, observer: Observer) -> Array:
    """For each image, how many of its random Doppelgängers get another label."""
    plan = probe.plan
    random = np.random.default_rng(plan.seed)
    flips = []
    for batch, images in probe.batches(plan.test_set, tested.positions, "Doppelgängers"):
        for image, column in zip(images, tested.columns[batch], strict=True):
            drawn = observer.doppelgangers(image, plan.draws, seed=random)
            flips.append(np.sum(probe.model.predict(drawn).columns != column))
    return np.array(flips)


def _flip_record(flips: Array, draws: int, observer: Observer) -> ModelPerception:
    low, high = clopper_pearson(int(flips.sum()), draws * len(flips))
    least_shares, greatest_shares = np.array([clopper_pearson(count, draws) for count in range(draws + 1)])[flips].T
    return ModelPerception(
        observer=observer.name,
        draws=draws,
        flip_rate=flips.mean() / draws,
        flip_rate_interval=(low, high),
        relative_failure_rate=failure_rate(flips / draws),
        relative_failure_rate_interval=(failure_rate(least_shares), failure_rate(greatest_shares)),
    )


def _search_depths(probe: Probe, tested: Tested, search: DepthSearch) -> tuple[Array, _Example | None]:
    """Every depth, and the example to show: a short chain, if possible from a sample that the model gets right."""
    depths = np.empty(len(tested.positions))
    example = None
    for batch, images in probe.batches(probe.plan.test_set, tested.positions, "latent depth"):
        steps, witnesses = search.depths(images, tested.columns[batch])
        depths[batch] = steps
        awkwardness = np.where(np.isfinite(steps), np.abs(steps - _SHOWN_DEPTH) + 1000 * ~tested.correct[batch], np.inf)
        best = int(awkwardness.argmin())
        if awkwardness[best] < (np.inf if example is None else example.awkwardness):
            example = _Example(awkwardness[best], batch.start + best, images[best], witnesses[best])
    return depths, example


def _depth_record(depths: Array, exact: bool) -> LatentDepth:
    bounds = np.where(np.isnan(depths), np.inf, depths)
    return LatentDepth(
        exact=exact,
        found=int(np.isfinite(depths).sum()),
        min=bounds.min(),
        median=float(np.quantile(bounds, 0.5, method="higher")),
    )


def _example_chain(probe: Probe, tested: Tested, search: DepthSearch, example: _Example) -> Arrays:
    chain = search.chain(example.image, example.witness)
    links = spaced_links(len(chain.images) - 1, _SHOWN_LINKS)
    return {
        "chain": thumbnails(chain.images[links], probe.plan.result.data),
        "chain_links": links,
        "chain_labels": np.array([probe.model.labels[column] for column in chain.columns[links]]),
        "chain_row": np.asarray(probe.plan.test_set.rows[tested.positions[example.number]]),
    }
