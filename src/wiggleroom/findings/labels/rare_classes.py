"""A rare class that overlaps a common one is not a mistake.

Most samples of such a class lie where the common one is likelier, just as wrong labels would. Two things tell them
apart. If labels flip into the class at some rate, even the safest part of the common class shows that rate, so that
part bounds the flips. And what is left once the flips are taken away must be a class that the evidence can see: one
with a region in which it is the majority. Without that, its samples in the safest part may as well be ones that the
features say nothing about.
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes

_RARER = 4  # A class is rare beside one that is so many times as large.
_LEAST_WRONG = 0.05  # the share of a rare class's labels that may always be wrong
_MOST_FLIPPED = 0.75
_LEADS = (0.2, 0.5)  # of its true size: the lead with which a class begins to stand apart, and with which it does


def allowing_for_overlap(doubt: Array, likely: Array, classes: Array, chances: Array) -> Array:
    """The doubts, lowered between each rare class and the common ones that it lies among, in both directions alike.

    `chances` are those of `classes`. Both are (places, samples), with the given label first.
    """
    labelled = Classes.of(classes[0])
    sizes = labelled.sizes
    rare_ones = np.flatnonzero(_RARER * sizes <= sizes.max())
    if not len(rare_ones):
        return doubt
    weighed = Classes.of(classes.ravel())
    lowered = doubt.copy()
    for rare in rare_ones:
        members = labelled.of_class(rare)
        # The hosts have more than a stray member, and at least half as many as an even spread would give them.
        guests = np.bincount(likely[members], minlength=len(sizes))
        hosts = np.flatnonzero((sizes >= _RARER * len(members)) & (guests - 1 > len(members) * sizes / len(doubt) / 2))
        if not len(hosts):
            continue
        places, samples = np.divmod(weighed.of_class(rare), len(doubt))
        chance = np.zeros(len(doubt))
        chance[samples] = chances[places, samples]
        in_safer_half = sum(
            np.sum(chance[members[likely[members] == host]] <= np.median(chance[labelled.of_class(host)]))
            for host in hosts
        )
        true_size = max(len(members) - 2 * in_safer_half, (1 - _MOST_FLIPPED) * len(members))
        apart = np.interp(_lead(chance[samples], places == 0) / true_size, _LEADS, (0, 1))
        most_flips = 2 * (in_safer_half + 1 + np.sqrt(in_safer_half + 1))  # with room for the luck of the draw
        allowed = max(apart * most_flips, _LEAST_WRONG * len(members))
        inside = members[np.isin(likely[members], hosts)]
        outside = samples[(likely[samples] == rare) & np.isin(classes[0, samples], hosts)]
        lowered[np.append(inside, outside)] *= allowed / max(doubt[inside].sum(), allowed)
    return lowered


def _lead(chance: Array, is_member: Array) -> int:
    """The most by which a class outnumbers all others among the samples that are likeliest to have it."""
    return int(np.cumsum(np.where(is_member, 1, -1)[np.lexsort((is_member, -chance))]).max())
