"""A verdict as HTML for a notebook, in the notebook's own colours."""

from __future__ import annotations

from collections.abc import Iterable

from wiggleroom.report.findings import Verdict
from wiggleroom.report.templates import template
from wiggleroom.report.wording import Statement


def notebook_html(verdict: Verdict, details: Iterable[Statement]) -> str:
    return template("notebook.html.j2").render(verdict=verdict, details=details)
