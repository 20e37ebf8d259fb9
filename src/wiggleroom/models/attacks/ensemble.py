"""The standard attack: one search after another, each on the samples that still stand."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.models.attacks import ascent, boundary, linear, masking, random_search
from wiggleroom.models.attacks.gradients import Gradients
from wiggleroom.models.attacks.landmarks import Landmarks, head_for
from wiggleroom.models.attacks.midpoints import falls_at_midpoints
from wiggleroom.models.attacks.target import Outcome, Target
from wiggleroom.models.attacks.threats import Threat, allows_a_move
from wiggleroom.models.attacks.trial import Trial
from wiggleroom.results.epsilon import Epsilon

_VALUES_PER_TRIAL = 1 << 21
_MOST_PER_TRIAL = 1000
_CHECKING_QUERIES = 150
_FEW_FEATURES = 100  # With no more, every search is cheap enough to run, and to run again.
_RESTARTS = 3


def standard_attack(target: Target, threat: Threat, outcome: Outcome) -> Outcome:
    """Carries on from `outcome`, which it changes and returns."""
    ensemble = _Ensemble(target, threat, outcome, np.random.default_rng(target.seed))
    if not allows_a_move(threat):
        outcome.exact = True
    elif target.affine is not None:
        ensemble.run("exact", partial(linear.solve, affine=target.affine))
        ensemble.try_midpoints()
        outcome.exact = True
    else:
        ensemble.search()
    return outcome


@dataclass(frozen=True, eq=False)
class _Ensemble:
    target: Target
    threat: Threat
    outcome: Outcome
    random: np.random.Generator

    def search(self) -> None:
        target = self.target
        outcome = self.outcome
        outcome.masking = outcome.masking or target.flaw_of_gradients
        if target.gradients is not None and not (outcome.masking and target.hidden_gradients_work):
            self._follow(target.gradients, "gradient", "targeted")
            if not outcome.masking:
                outcome.masking = self._check_without_gradients()
            if not outcome.masking:
                return
        if outcome.standing.any() and target.hidden_gradients is not None:
            self._follow(target.hidden_gradients, "see_through", "see_through")
            if target.hidden_gradients_work and not self._check_without_gradients():
                return
        self._search_without_gradients()

    def run(self, name: str, search: Callable[[Trial], None]) -> int:
        """Gives how many samples the search broke."""
        standing = np.flatnonzero(self.outcome.standing)
        title = f"{self.target.name}: attack at {self.threat}, {name.replace('_', ' ')}"
        with self.target.progress.bar(title, len(standing)) as advance:
            for numbers in self._shares(standing):
                trial = self.target.trial(numbers, self.threat, self.random)
                search(trial)
                self.outcome.record(name, numbers[~trial.standing], trial.points[~trial.standing])
                advance(len(numbers))
        return len(standing) - int(self.outcome.standing.sum())

    def try_midpoints(self) -> int:
        target = self.target
        standing = np.flatnonzero(self.outcome.standing)
        if isinstance(self.threat, Epsilon):
            positions = target.positions[standing]
            features = target.test_set.features
            for fall in falls_at_midpoints(target.model, features, positions, target.truth[standing], self.threat):
                self.outcome.record("midpoints", standing[fall.numbers], fall.points)
        return len(standing) - int(self.outcome.standing.sum())

    def _shares(self, numbers: Array) -> Iterator[Array]:
        size = int(np.clip(_VALUES_PER_TRIAL // self.target.data.features.count, 16, _MOST_PER_TRIAL))
        return (numbers[start : start + size] for start in range(0, len(numbers), size))

    def _follow(self, gradients: Gradients, untargeted_name: str, targeted_name: str) -> None:
        self.outcome.steps = ascent.MOST_STEPS
        self.run(untargeted_name, partial(ascent.untargeted, gradients=gradients))
        self.run(targeted_name, partial(ascent.targeted, gradients=gradients))

    def _check_without_gradients(self) -> str | None:
        """A short search. Gives the sign of masking, if it finds much that the gradients missed."""
        missed = self.run("landmarks", self._head_for_landmarks)
        missed += self.run("random_search", partial(random_search.search, queries=_CHECKING_QUERIES))
        missed += self.try_midpoints()
        return masking.missed_by_gradients(missed, int(self.target.correct.sum()))

    def _search_without_gradients(self) -> None:
        features = self.target.data.features.count
        self.run("landmarks", self._head_for_landmarks)
        self.try_midpoints()
        if self.target.model.has_scores:
            self.run("finite_differences", linear.by_differences)
            for _ in range(_RESTARTS if features <= _FEW_FEATURES else 0):
                self.run("finite_differences", partial(linear.by_differences, from_random_points=True))
        queries = min(200 + 20 * features, 1000 if self.target.model.has_scores else 400)
        self.run("random_search", partial(random_search.search, queries=queries))
        self.run("boundary_walk", self._walk)

    def _landmarks(self, trial: Trial) -> Array:
        return Landmarks(self.target.data).near(trial.region.centres, trial.truth)

    def _head_for_landmarks(self, trial: Trial) -> None:
        head_for(trial, self._landmarks(trial))

    def _walk(self, trial: Trial) -> None:
        """Labels are all that there is to go by where the scores are flat."""
        centres = trial.region.centres
        if centres.shape[1] > _FEW_FEATURES:
            nearby = trial.region.random(self.random)
            if np.mean(trial.ask(trial.rows, centres).leads == trial.ask(trial.rows, nearby).leads) < 0.1:
                return
        features = self.target.data.features
        anywhere = features.take(self.random.integers(len(self.target.data), size=4 * len(centres)), np.float64)
        boundary.walk(trial, np.concatenate([self._landmarks(trial), anywhere.reshape(4, *centres.shape)]))
