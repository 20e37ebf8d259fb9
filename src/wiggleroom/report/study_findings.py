"""The verdict on studies."""

from __future__ import annotations

from collections.abc import Iterator

from wiggleroom.report.findings import Finding
from wiggleroom.report.wording import joined
from wiggleroom.results.result import Result
from wiggleroom.results.schema.study import Studies


def study_findings(result: Result) -> Iterator[Finding]:
    """What the audit's verdict says of the studies in its folder."""
    names = [name for name, study in result.find(Studies) or () if study is not None]
    if names:
        yield Finding("Studies", f"The report has the results of {joined(names)}.", [f"study-{name}" for name in names])
