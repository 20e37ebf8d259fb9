"""`--baseline`: other models against one, sample by sample."""

from __future__ import annotations

import math
from typing import NamedTuple

import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.models.attacks.threats import Budget, Threat
from wiggleroom.models.plan import Plan
from wiggleroom.results.probes import AttackedAccuracy, Comparison, Difference, ProbeRecord, under_attack

_Z = 1.959964  # of a 95% interval


class Baseline(NamedTuple):
    name: str
    record: ProbeRecord
    table: pd.DataFrame  # It begins with the rows of the test sample.

    def positions_in(self, plan: Plan) -> Array:
        """Its samples. Refuses a baseline that was not tested in the way that the plan asks for."""
        rows = self.table["index"].iloc[: self.record.samples].to_numpy(int)
        if self.record.set != plan.test_set_name or not set(rows) <= set(plan.test_set.rows):
            raise self._refusal("was probed on other samples than the present ones")
        for threat in plan.threats:
            self._attack_at(threat)
        return plan.test_set.positions(rows)

    def compare(self, record: ProbeRecord, table: pd.DataFrame, plan: Plan) -> tuple[ProbeRecord, pd.DataFrame]:
        """The model's record with the comparison, and its table with the samples that regressed."""
        theirs = [self._attack_at(threat) for threat in plan.threats]
        pairs = {"regressed": ("correct", "correct")}
        pairs |= {f"regressed_{own}": (f"robust_{own}", f"robust_{other}") for own, other in enumerate(theirs)}
        differences = []
        for column, (own, other) in pairs.items():
            right = table[own].iloc[: record.samples].to_numpy(bool)
            right_before = self.table[other].iloc[: record.samples].to_numpy(bool)
            differences.append(_difference(right, right_before))
            table = table.assign(**{column: pd.Series(right_before & ~right, dtype="boolean")})
        attacks = (
            under_attack(differences[1 + own], record, own, self.record, other) for own, other in enumerate(theirs)
        )
        comparison = Comparison(baseline=self.name, accuracy=differences[0], attacks=tuple(attacks))
        return record.changed(versus_baseline=comparison), table

    def _attack_at(self, threat: Threat) -> int:
        """The weaker attacks of earlier releases do not count."""
        for number, found in enumerate(self.record.attacks or ()):
            if found.attack == "standard" and _is_at(found, threat) and f"robust_{number}" in self.table:
                return number
        raise self._refusal(f"has no standard attack at {threat}")

    def _refusal(self, why: str) -> InputError:
        return InputError(
            f"The baseline {self.name!r} {why}. Probe it again in this call, with --model {self.name}=SPEC."
        )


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


def paired_interval(gained: int, lost: int, samples: int) -> tuple[float, float]:
    """Bonett and Price's adjusted Wald interval: one sample is added to each kind of disagreement."""
    up = (gained + 1) / (samples + 2)
    down = (lost + 1) / (samples + 2)
    half_width = _Z * math.sqrt((up + down - (up - down) ** 2) / (samples + 2))
    return max(-1.0, up - down - half_width), min(1.0, up - down + half_width)
