"""Every measure that the audit and the model allow, gathered into one record and one table."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from wiggleroom._core.types import Arrays
from wiggleroom.models.accuracy import attacked, balanced_interval, share_interval, target_of
from wiggleroom.models.doppelgangers import Perceived, perceive
from wiggleroom.models.loading.model import Model
from wiggleroom.models.plan import Probe, Tested
from wiggleroom.models.projections import alignment_record, alignment_table, critical_changes
from wiggleroom.results.entry import Entry
from wiggleroom.results.probes import Preprocessing, ProbeRecord, Probes
from wiggleroom.results.result import Result
from wiggleroom.robustness.hull import Hull
from wiggleroom.robustness.perception import observer_of


@dataclass(frozen=True)
class Measurements:
    record: ProbeRecord
    table: pd.DataFrame  # rows for the test sample and then, with a `status`, rows for DeepFool's
    examples: Arrays  # for the report

    def add_to(self, result: Result, name: str) -> None:
        entry = Entry(
            summary=Probes(models={name: self.record}).as_summary(),
            tables={f"probe-{name}": self.table},
            arrays={f"probe-{name}": self.examples},
            repeatable=False,
        )
        result.add(f"probe/{name}", entry)


def measure(probe: Probe, tested: Tested) -> Measurements:
    model = probe.model
    plan = probe.plan
    has_hull = Hull in plan.result
    observer = observer_of(plan.result) if plan.test_set.is_picture else None

    target = target_of(probe, tested)

    critical = critical_changes(probe) if has_hull else None
    perceived = None if observer is None else perceive(probe, tested, observer, target)
    attacks = attacked(probe, tested, target)
    alignment = alignment_table(probe, target.logits) if has_hull and model.differentiable else None

    record = ProbeRecord(
        kind=model.backend.kind,
        sha256=model.backend.sha256,
        preprocessing=_preprocessing(model),
        set=plan.test_set_name,
        samples=len(tested.positions),
        seed=plan.seed,
        accuracy=tested.accuracy,
        accuracy_interval=share_interval(tested.correct),
        balanced_accuracy=tested.balanced_accuracy,
        balanced_accuracy_interval=balanced_interval(tested.correct, tested.truth),
        critical=critical,
        perception=None if perceived is None else perceived.record,
        attacks=attacks.records,
        deepfool=None if alignment is None else alignment_record(model, alignment),
        left_out=_left_out(probe, has_hull, perceived),
    )
    table = pd.concat([_test_table(probe, tested, perceived).assign(**attacks.columns), alignment], ignore_index=True)
    return Measurements(record, table, attacks.examples | ({} if perceived is None else perceived.example_chain))


def _preprocessing(model: Model) -> Preprocessing:
    mean, std = model.caller.normalisation
    return Preprocessing(
        layout=model.caller.layout,
        mean=tuple(mean),
        std=tuple(std),
        outputs=model.output_kind,
        classes=tuple(model.labels),
        threshold=model.meaning.threshold,
        model_input=model.caller.model_input,
        notes=tuple(model.notes) or None,
    )


def _test_table(probe: Probe, tested: Tested, perceived: Perceived | None) -> pd.DataFrame:
    columns = {
        "set": probe.plan.test_set_name,
        "index": probe.plan.test_set.rows[tested.positions],
        "predicted": [probe.model.labels[column] for column in tested.columns],
        "correct": tested.correct,
    }
    return pd.DataFrame(columns if perceived is None else columns | perceived.columns)


def _left_out(probe: Probe, has_hull: bool, perceived: Perceived | None) -> tuple[str, ...]:
    reasons = []
    if not has_hull:
        reasons.append("critical points and DeepFool alignment: the audit has no hull part")
    if perceived is None:
        reasons.append("flip rate and latent depth: the data is not images in [0, 1]")
    if not probe.model.differentiable:
        has_depths = perceived is not None and perceived.record.latent_depth is not None
        measures = "DeepFool" if has_depths or perceived is None else "DeepFool, the attacked share and latent depth"
        if probe.plan.attack == "quick":
            measures = f"the quick attack, {measures}"
        reasons.append(f"{measures}: the model has no gradients")
    return tuple(reasons)
