"""Groups of features that move together, so that a search without gradients has few enough directions to try."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from wiggleroom._core.types import Array
from wiggleroom.data.labelled import is_image_shape

_MOST_TILES = 1024


@dataclass(frozen=True, eq=False)
class Tiles:
    of_feature: Array  # A feature that may not move is in tile 0, where it does no harm.
    count: int

    @classmethod
    def of(cls, shape: tuple[int, ...], reach: Array, most: int = _MOST_TILES) -> Tiles:
        """Squares of an image, channel by channel; for other data, runs of the features that may move."""
        if is_image_shape(shape):
            rows, columns, channels = np.indices((*shape, 1)[:3]).reshape(3, -1)
            side = math.ceil(math.sqrt(len(reach) / most))
            corners = (rows // side * shape[1] + columns // side) * 4 + channels
            of_feature = np.unique(corners, return_inverse=True)[1]
        else:
            places = np.where(reach > 0, np.cumsum(reach > 0) - 1, 0)
            of_feature = places // math.ceil((places.max() + 1) / most)
        return cls(of_feature, int(of_feature.max()) + 1)

    def sums(self, values: Array) -> Array:
        """From (points, features) to (points, tiles)."""
        features = len(self.of_feature)
        members = sparse.csr_array((np.ones(features), (self.of_feature, np.arange(features))))
        return np.asarray((members @ values.T).T)
