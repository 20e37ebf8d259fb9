"""Groups of copies, from pairs of them."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.quality.closeness import Pairs


def groups_of_copies(pairs: Pairs, identical: Array) -> Array:
    """For each sample the first of its group, given the first that is identical to it.

    Pairs join their groups in the order given, as long as one member is then a copy of all the others. So an original
    gathers all its copies, but a chain of small steps cannot swallow a cluster.
    """
    links = pairs.positions[pairs.remoteness < 1].tolist()
    copies: defaultdict[int, set[int]] = defaultdict(set)
    for link in links:
        for sample in link:
            copies[sample].update(link)
    groups = {sample: {sample} for sample in copies}
    for one, other in links:
        if groups[one] is not groups[other]:
            both = groups[one] | groups[other]
            if any(both <= copies[sample] for sample in both):
                groups.update(dict.fromkeys(both, both))
    first = np.arange(len(identical))
    first[list(groups)] = [min(group) for group in groups.values()]
    return np.asarray(first[identical])
