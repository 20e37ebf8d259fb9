"""Whether DeepFool moves a sample towards its projection on the nearest hull of another class.

This is measured on training samples, since only they have projections.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from wiggleroom._core.types import Array
from wiggleroom.models.attacks.quick import Logits
from wiggleroom.models.fooling import fool
from wiggleroom.models.loading.model import Model
from wiggleroom.models.plan import Probe
from wiggleroom.results.probes import DeepFoolAlignment
from wiggleroom.robustness.hull import critical_points

_MOST_CANDIDATES = 100  # With more outputs than this, DeepFool looks only at the top few.
_TOP_CANDIDATES = 10


def alignment_table(probe: Probe, logits: Logits) -> pd.DataFrame:
    """One row for each sample. Only those whose status is "ok" have cosines."""
    model = probe.model
    plan = probe.plan
    data = plan.result.data
    nearest = critical_points(plan.result, "nearest")
    chosen = plan.choose(len(data))
    random = np.random.default_rng(plan.seed)
    status = np.full(len(chosen), "misclassified", object)
    distance, cosine, random_cosine = np.full((3, len(chosen)), np.nan)
    for batch, samples in probe.batches(data, chosen, "DeepFool"):
        correct = model.classes_of[model.predict(samples).columns] == data.labels[chosen[batch]]
        if not correct.any():
            continue
        lines = batch.start + np.flatnonzero(correct)
        start = model.tensor(samples[correct])
        fooled = fool(logits, start, plan.bounds, candidates=_candidates(model))
        found = fooled.found.cpu().numpy()
        outside_hull = nearest.distances[chosen[lines]] > 0
        perturbation = (fooled.points.cpu() - start.cpu()).double().numpy()
        to_projection = nearest[chosen[lines]] - samples[correct]
        status[lines] = np.where(found, np.where(outside_hull, "ok", "inside hull"), "failed")
        distance[lines] = np.where(found, fooled.distance.cpu().double().numpy(), np.nan)
        cosine[lines] = _cosines(perturbation, to_projection)
        random_cosine[lines] = _cosines(random.normal(size=to_projection.shape), to_projection)
    audited = plan.result.samples.loc[data.rows[chosen]]
    columns = {
        "set": "training",
        "index": data.rows[chosen],
        "status": status,
        "boundary_distance": distance,
        "cosine": np.where(status == "ok", cosine, np.nan),
        "random_cosine": np.where(status == "ok", random_cosine, np.nan),
        "hull_room": audited["hull_distance"].to_numpy() / 2,
        "neighbor_room": audited["l2_distance"].to_numpy() / 2,
    }
    return pd.DataFrame(columns)


def alignment_record(model: Model, table: pd.DataFrame) -> DeepFoolAlignment:
    statuses = table["status"].tolist()
    ok = table[table["status"] == "ok"]
    return DeepFoolAlignment(
        samples=len(table),
        candidates=_candidates(model),
        ok=len(ok),
        misclassified=statuses.count("misclassified"),
        failed=statuses.count("failed"),
        inside_hull=statuses.count("inside hull"),
        median_cosine=ok["cosine"].median(),
        median_random_cosine=ok["random_cosine"].median(),
        median_boundary_distance=ok["boundary_distance"].median(),
        median_hull_room=ok["hull_room"].median(),
        median_neighbor_room=ok["neighbor_room"].median(),
        positive_share=(ok["cosine"] > 0).mean(),
        beyond_hull_room_share=(ok["boundary_distance"] >= ok["hull_room"]).mean(),
    )


def _candidates(model: Model) -> int:
    return len(model.labels) if len(model.labels) <= _MOST_CANDIDATES else _TOP_CANDIDATES


def _cosines(a: Array, b: Array) -> Array:
    a = a.reshape(len(a), -1)
    b = b.reshape(len(b), -1)
    with np.errstate(invalid="ignore"):
        return np.asarray((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
