"""The verdict on probed models."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from wiggleroom.report.findings import Finding
from wiggleroom.report.wording import rough_percent, shortened, typed_radius
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.schema.probe import Probes


def model_findings(result: Result, names: Sequence[str] | None = None) -> Iterator[Finding]:
    """One finding for these models, or for all. The first is in its text, and the others are its points."""
    probes = result.find(Probes)
    lines = [_line(name, result) for name in (probes.models if probes else ()) if names is None or name in names]
    if lines:
        yield Finding("Models", f"{lines[0]}.", ["models"], lines[1:], points_are_examples=False)


def _line(name: str, result: Result) -> str:
    model = result[Probes].models[name]
    line = f"{shortened(name)} gets {rough_percent(model.accuracy)} right"
    for attack in model.attacks or ():
        radius = typed_radius(attack.norm, attack.epsilon, result[DataSummary])
        line += f", at most {rough_percent(attack.accuracy, math.ceil)} at {radius}"
    return line
