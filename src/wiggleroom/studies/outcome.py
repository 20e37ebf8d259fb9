"""What a study hands back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wiggleroom._core.types import Arrays
from wiggleroom.models.measuring import Measurements
from wiggleroom.results.entry import Entry
from wiggleroom.results.result import Result
from wiggleroom.results.studies import Studies, StudyRecord
from wiggleroom.studies.finished_runs import Weights


@dataclass(frozen=True)
class Outcome:
    record: StudyRecord
    trained: Mapping[str, Sequence[Weights]]  # by condition, in the order of the seeds
    arrays: Arrays = field(default_factory=dict)  # for the report
    files: Mapping[str, bytes] = field(default_factory=dict)
    probes: Mapping[str, Measurements] = field(default_factory=dict)  # of models that it trained, by name

    def add_to(self, result: Result, name: str) -> None:
        for model, measurements in self.probes.items():
            measurements.add_to(result, model)
        entry = Entry(
            summary=Studies.model_validate({name: self.record}).as_summary(),
            arrays={f"study-{name}": self.arrays},
            files=self.files,
            repeatable=False,
        )
        result.add(f"study/{name}", entry)
