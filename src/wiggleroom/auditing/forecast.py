"""Tells how long an audit will take, and tells again when its blocks and parts show that to be wrong."""

from __future__ import annotations

import time
from collections.abc import Mapping

from wiggleroom._core.progress import Progress, duration

_LONG_SECONDS = 15
_WORTH_SAYING = 1.4  # the factor by which the whole time must have changed
_MARGIN = 1.25
_LEAST_SHARE = 1 / 8
_TRUST = 0.2  # The first figures weigh as much as having measured this share of the work.


class Forecast:
    """It listens to the bars of `progress`."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        progress.watcher = self._correct
        self.expect({})

    def expect(self, stages: Mapping[str, float], details: str = "") -> None:
        """Start anew, with the seconds of each stage to come. A bar before the first stage adds its own time."""
        self._waiting = dict(stages)
        self._whole = sum(stages.values())
        self._details = details
        self._start = self._stage_start = time.monotonic()
        self._stage_seconds = 0.0
        self._has_begun = False
        self._told: float | None = None  # the whole time
        self._quiet_until = 0.0

    def begin(self, stage: str) -> None:
        self._stage_seconds = self._waiting.pop(stage, 0)
        self._stage_start = time.monotonic()
        self._has_begun = True
        if self._stage_seconds:
            ahead = self._stage_seconds + sum(self._waiting.values())
            self._tell(ahead * self._pace(self._stage_start - self._start, ahead))

    def _pace(self, spent: float, ahead: float) -> float:
        """Real time over expected time, in a run that takes `spent` for all but what is expected `ahead`."""
        weight = _TRUST * self._whole
        if not (self._has_begun and weight):
            return 1
        return (spent + weight) / (self._whole - ahead + weight)

    def _correct(self, bar_left: float) -> None:
        now = time.monotonic()
        spent = now - self._stage_start
        by_the_bar = spent + bar_left
        # A stage may have more bars than this one. So a quick bar is not taken at its word, and a tiny one not at all.
        is_tiny = by_the_bar < _LEAST_SHARE * self._stage_seconds
        stage = self._stage_seconds if is_tiny else min(max(self._stage_seconds, by_the_bar), _MARGIN * by_the_bar)
        stage_left = stage - spent
        ahead = sum(self._waiting.values())
        projected = self._pace(now - self._start + stage_left, ahead)
        # First blocks also pay for fresh memory and for loading kernels, so only finished work slows the later stages.
        share_left = stage_left / stage if stage else 0
        measured = self._pace(now - self._start, ahead + share_left * self._stage_seconds)
        self._tell(stage_left + ahead * min(projected, measured))

    def _tell(self, left: float) -> None:
        spent = time.monotonic() - self._start
        whole = spent + left
        if self._told is None:
            if left < _LONG_SECONDS:
                return
            self._progress.say(f"Expect roughly {duration(left)}{self._details}.")
        else:
            change = max(whole, self._told) / min(whole, self._told)
            if change < _WORTH_SAYING or abs(whole - self._told) < _LONG_SECONDS or spent < self._quiet_until:
                return
            self._progress.say(f"Now expect roughly {duration(left)} more.")
            self._quiet_until = 2 * spent
        self._told = whole
