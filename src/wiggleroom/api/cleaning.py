"""`wiggleroom.clean`."""

from __future__ import annotations

import pandas as pd

from wiggleroom.api.result import AuditResult
from wiggleroom.cleaning.drops import choose_drops
from wiggleroom.options.clean import CleanOptions
from wiggleroom.options.declaring import keywords_of
from wiggleroom.results.result import result_of


@keywords_of(CleanOptions)
def clean(result: AuditResult, options: CleanOptions) -> pd.DataFrame:
    """A DataFrame of `index`, `id`, `label` and `reason`, which `exclude` accepts. Its `attrs` are the summary.

    `duplicates` drops repeats and every conflicting copy; `suspects` that many of the most doubtful labels, or
    with `rank_by="label_score"` of the highest label scores.
    `epsilon` ("l2:0.5") and `steps` drop a small set that leaves no conflict at that radius, or a conceptual
    margin of at least that. Classes weigh alike in that choice unless `balance` is false. The classes to
    `protect` lose nothing. Rows that the audit excluded are listed too, so the list replaces the earlier one.
    """
    table, summary = choose_drops(result_of(result), options)
    table.attrs.update(summary.as_json().items())
    return table
