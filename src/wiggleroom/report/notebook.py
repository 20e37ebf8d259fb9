"""A verdict as HTML for a notebook, in the notebook's own colours."""

from __future__ import annotations

from collections.abc import Iterable

from wiggleroom.display.blocks import Verdict
from wiggleroom.display.wording import Statement
from wiggleroom.report.page import template


def notebook_html(verdict: Verdict, details: Iterable[Statement]) -> str:
    return template("notebook.html.j2").render(verdict=verdict, details=details)
