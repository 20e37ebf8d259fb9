"""`--baseline`: other models against one, sample by sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.models.accuracy import paired_interval
from wiggleroom.models.attacks.threats import Budget, Threat
from wiggleroom.models.plan import Plan
from wiggleroom.results.probes import AttackedAccuracy, Comparison, Difference, ProbeRecord, Probes
from wiggleroom.results.result import Result


class Baseline(NamedTuple):
    name: str
    record: ProbeRecord
    table: pd.DataFrame  # its rows for the test sample

    @classmethod
    def of(cls, name: str, record: ProbeRecord, table: pd.DataFrame) -> Baseline:
        return cls(name, record, table.iloc[: record.samples])

    @classmethod
    def probed_earlier(cls, name: str, result: Result) -> Baseline:
        return cls.of(name, result[Probes].models[name], result.table(f"probe-{name}"))

    def positions_in(self, plan: Plan) -> Array:
        """Its samples. Refuses a baseline that was not tested in the way that the plan asks for."""
        again = f"Probe it again in this call, with --model {self.name}=SPEC."
        rows = self.table["index"].to_numpy(int)
        if self.record.set != plan.test_set_name or not set(rows) <= set(plan.test_set.rows):
            raise InputError(f"The baseline {self.name!r} was probed on other samples than the present ones. {again}")
        for threat in plan.threats:
            if self._attack_like(threat, plan.attack) is None:
                raise InputError(f"The baseline {self.name!r} has no {plan.attack} attack at {threat}. {again}")
        return plan.test_set.positions(rows)

    def compare(self, record: ProbeRecord, table: pd.DataFrame, plan: Plan) -> tuple[ProbeRecord, pd.DataFrame]:
        """The model's record with the comparison, and its table with the samples that regressed."""
        theirs = [self._attack_like(threat, plan.attack) for threat in plan.threats]
        if None in theirs or (theirs and record.attacks is None):
            raise InputError(f"--attack quick needs gradients, which it or the baseline {self.name!r} lacks.")
        pairs = {"regressed": ("correct", "correct")}
        pairs |= {f"regressed_{own}": (f"robust_{own}", f"robust_{other}") for own, other in enumerate(theirs)}
        differences = []
        for column, (own, other) in pairs.items():
            right = table[own].iloc[: record.samples].to_numpy(bool)
            right_before = self.table[other].to_numpy(bool)
            differences.append(_difference(right, right_before))
            table = table.assign(**{column: pd.Series(right_before & ~right, dtype="boolean")})
        comparison = Comparison(baseline=self.name, accuracy=differences[0], attacks=tuple(differences[1:]))
        return record.changed(versus_baseline=comparison), table

    def _attack_like(self, threat: Threat, attack: str) -> int | None:
        attacks: Sequence[AttackedAccuracy] = self.record.attacks or ()
        for number, found in enumerate(attacks):
            if found.attack == attack and _is_at(found, threat) and f"robust_{number}" in self.table:
                return number
        return None


def _is_at(found: AttackedAccuracy, threat: Threat) -> bool:
    if isinstance(threat, Budget):
        return found.budget == threat.limits
    return (found.norm, found.epsilon) == (threat.norm, float(threat.radius))


def _difference(right: Array, right_before: Array) -> Difference:
    improved = int((right & ~right_before).sum())
    regressed = int((right_before & ~right).sum())
    return Difference(
        difference=(improved - regressed) / len(right),
        interval=paired_interval(improved, regressed, len(right)),
        regressed=regressed,
        improved=improved,
    )
