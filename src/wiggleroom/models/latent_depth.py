"""A model under an observer: how often Doppelgängers change its label, and how many steps it takes."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.exact import clopper_pearson
from wiggleroom._core.types import Array, Json
from wiggleroom.adapters.backends import torch_module
from wiggleroom.adapters.model import Model
from wiggleroom.models.attacks import Region, attack, box
from wiggleroom.perception.coherence import failure_rate
from wiggleroom.perception.observer import Observer

_DEPTH_STEPS = 10


def flips(model: Model, observer: Observer, x: Array, own: Array, draws: int, random: np.random.Generator) -> Array:
    """For each image, how many of its random Doppelgängers get another label."""
    drawn = (observer.doppelgangers(image, draws, seed=random) for image in x)
    return np.array([np.sum(model.predict(images)[0] != label) for images, label in zip(drawn, own, strict=True)])


def flip_summary(counts: Array, draws: int) -> Json:
    limits = np.array([clopper_pearson(count, draws) for count in range(draws + 1)])[counts]
    return {
        "draws": draws,
        "flip_rate": counts.mean() / draws,
        "flip_rate_interval": clopper_pearson(int(counts.sum()), draws * len(counts)),
        "relative_failure_rate": failure_rate(counts / draws),
        "relative_failure_rate_interval": [failure_rate(limit) for limit in limits.T],
    }


def latent_depths(model: Model, observer: Observer, x: Array, own: Array) -> tuple[Array, Array]:
    """Each image's depth, and an input one step deeper that has another label.

    The search doubles n and then bisects. Depths are exact for an affine model, and inf if it has no other
    label within reach. Otherwise they are upper bounds, and NaN where nothing was found.
    """
    levels = np.arange(256) / 255
    gaps = observer._gaps(levels[:, None], levels)
    widest = int(gaps[np.isfinite(gaps)].max()) + 1
    safe = np.zeros(len(x), int)
    broken = np.full(len(x), widest + 1)
    witness = x.copy()
    while len(open_ := np.flatnonzero(broken - safe > 1)):
        n = np.where(broken > widest, np.clip(2 * safe, 1, widest), (safe + broken) // 2)[open_]
        low, high = np.empty((2, len(open_), *x.shape[1:]))
        for steps in np.unique(n):
            low[n == steps], high[n == steps] = observer.bounds(x[open_[n == steps]], int(steps))
        if model.affine is not None:
            found, points = _best_corner(*model.affine, own[open_], low, high)
        else:
            found, points = _search_box(model, observer, x[open_], own[open_], low, high)
        broken[open_[found]] = n[found]
        safe[open_[~found]] = n[~found]
        witness[open_[found]] = points[found]
    depth = np.where(broken > widest, np.nan if model.affine is None else np.inf, broken - 1.0)
    if model.affine is None:
        for number in np.flatnonzero(np.isfinite(depth)):
            chain, labels = labelled_chain(model, observer, x[number], witness[number])
            changed = np.flatnonzero(labels[1:] != own[number])
            depth[number], witness[number] = (
                (changed[0], chain[changed[0] + 1]) if len(changed) else (np.nan, x[number])
            )
    return depth, witness


def labelled_chain(model: Model, observer: Observer, start: Array, end: Array) -> tuple[Array, Array]:
    """A shortest chain, cut at any link that fails its check, and the model's label for each image."""
    chain = observer.chain(start, end)
    sound = observer._gaps(chain[:-1], chain[1:]).reshape(len(chain) - 1, start.size).max(axis=1) < 1
    chain = chain[: 1 + np.append(sound, False).argmin()]
    return chain, model.predict(chain)[0]


def _best_corner(weights: Array, bias: Array, own: Array, low: Array, high: Array) -> tuple[Array, Array]:
    found = np.zeros(len(own), bool)
    points = low.copy()
    for label in np.unique(own):
        rows = np.flatnonzero(own == label)
        slopes = weights - weights[label]
        bottom = low[rows].reshape(len(rows), -1)
        top = high[rows].reshape(len(rows), -1)
        leads = top @ slopes.clip(min=0).T + bottom @ slopes.clip(max=0).T + bias - bias[label]
        found[rows] = leads.max(axis=1) > 0
        points[rows] = np.where(slopes[leads.argmax(axis=1)] > 0, top, bottom).reshape(-1, *low.shape[1:])
    return found, points


def _search_box(model: Model, observer: Observer, x: Array, own: Array, low: Array, high: Array) -> tuple[Array, Array]:
    region = plain = box(model.tensor(low), model.tensor(high))
    if observer.lattice:
        region = Region(lambda points: (plain.project(points) * 255).round() / 255, plain.advance)
    start = model.tensor(x)
    found, points = attack(model.logits, start, torch_module().as_tensor(own).to(start.device), region, _DEPTH_STEPS)
    exact = points.double().cpu().numpy()
    return found.cpu().numpy(), (np.rint(exact * 255) / 255 if observer.lattice else exact).clip(low, high)
