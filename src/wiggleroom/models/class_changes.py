"""Whether a model changes its class between a sample and that sample's critical point."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.models.plan import Probe
from wiggleroom.results.probes import ClassChanges, CriticalChanges, PairGroup
from wiggleroom.robustness.hull import critical_points


def critical_changes(probe: Probe) -> CriticalChanges:
    return CriticalChanges(local=_class_changes(probe, "local"), global_=_class_changes(probe, "global"))


def _class_changes(probe: Probe, kind: str) -> ClassChanges:
    data = probe.plan.result.data
    points = critical_points(probe.plan.result, kind)
    chosen = probe.plan.choose(len(points))
    if not len(chosen):
        return ClassChanges(pairs=0, probed=0)
    changed = np.zeros(len(chosen), bool)
    confidence = np.zeros(len(chosen))
    for batch, x in probe.batches(data, data.positions(points.samples[chosen]), f"{kind} critical points"):
        at_projection = probe.model.predict(points[chosen[batch]])
        confidence[batch] = at_projection.confidence
        changed[batch] = at_projection.columns != probe.model.predict(x).columns
    return ClassChanges(
        pairs=len(points),
        probed=len(chosen),
        same_class=_group(~changed, confidence),
        other_class=_group(changed, confidence),
    )


def _group(members: Array, confidence: Array) -> PairGroup:
    if not members.any():
        return PairGroup(share=0.0, confidence_mean=None, confidence_std=None)
    theirs = confidence[members]
    return PairGroup(share=members.mean(), confidence_mean=theirs.mean(), confidence_std=theirs.std())
