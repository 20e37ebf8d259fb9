"""A search that needs no gradient: change a random patch, and keep the change unless it helps the right class.

On images the patches are shrinking squares, as in *Square Attack: a query-efficient black-box adversarial attack via
random search*. On other data they are a few random features. Changes that make no difference are kept too, which lets
the search cross the plateaus of trees.
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.labelled import is_image_shape
from wiggleroom.models.attacks.regions import Box, Region
from wiggleroom.models.attacks.trial import Trial

_FIRST_SHARE = 0.4  # of the features in a patch
_LAST_SHARE = 0.002
_INSIDE = 0.2  # the share of a table's changes that stop short of the edge


def search(trial: Trial, queries: int) -> None:
    rows = trial.rows
    points = trial.region.centres[rows]
    leads = np.full(len(rows), -np.inf)
    tries = trial.tries
    for step, share in enumerate(np.geomspace(_FIRST_SHARE, _LAST_SHARE, queries // tries)):
        region = trial.region.take(rows.repeat(tries))
        tried = _changed(
            region, points.repeat(tries, axis=0), _patches(trial, region, share if step else 1.0), trial.random
        )
        found = trial.attempt(rows.repeat(tries), tried)
        best = tries * np.arange(len(rows)) + found.reshape(-1, tries).argmax(axis=1)
        kept = found[best] >= leads
        points[kept] = tried[best[kept]]
        leads[kept] = found[best[kept]]
        live = trial.standing[rows]
        if not live.any():
            return
        rows, points, leads = rows[live], points[live], leads[live]


def _patches(trial: Trial, region: Region, share: float) -> Array:
    """For each sample, signed amounts up to 1 in about this share of the features, and 0 elsewhere."""
    random = trial.random
    count, features = region.centres.shape
    if not is_image_shape(trial.shape):
        draws = np.where(region.reach > 0, random.random((count, features)), np.inf)
        chosen = draws <= np.maximum(share, draws.min(axis=1, keepdims=True))
        amounts = np.where(random.random((count, 1)) < _INSIDE, random.random((count, features)), 1)
        return np.asarray(chosen * amounts * random.choice([-1.0, 1.0], (count, features)))
    height, width, channels = (*trial.shape, 1)[:3]
    if share == 1:  # Upright stripes are known to be a good start.
        stripes = random.choice([-1.0, 1.0], (count, 1, width, channels))
        return np.broadcast_to(stripes, (count, height, width, channels)).reshape(count, -1)
    side = max(1, round((share * height * width) ** 0.5))
    square = _spans(count, height, side, random)[:, :, None] & _spans(count, width, side, random)[:, None]
    return np.asarray(square[..., None] * random.choice([-1.0, 1.0], (count, 1, 1, channels))).reshape(count, -1)


def _spans(count: int, length: int, side: int, random: np.random.Generator) -> Array:
    offsets = np.arange(length) - random.integers(0, max(0, length - side) + 1, (count, 1))
    return np.asarray((offsets >= 0) & (offsets < side))


def _changed(region: Region, points: Array, patches: Array, random: np.random.Generator) -> Array:
    if isinstance(region, Box):
        return region.project(np.where(patches != 0, region.centres + patches * region.reach, points))
    lengths = np.sqrt(np.einsum("ij,ij->i", patches, patches)).clip(min=1e-300)
    strides = region.radius * 2 ** random.uniform(-3, 0.5, len(points))
    moves = points - region.centres + patches * (strides / lengths)[:, None]
    return region.farthest(moves) if patches.all() else region.project(region.centres + 1.1 * moves)
