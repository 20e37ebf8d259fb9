"""Wrong labels, copies, leaks and outliers, in plain sentences."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from wiggleroom._core.errors import counted
from wiggleroom.auditing.parts.labels import Labels
from wiggleroom.display.wording import Statement, agreeing, percent, sample_named
from wiggleroom.findings.copies.finding import Duplicates, NearDuplicates, in_conflict, shown_groups
from wiggleroom.findings.labels.finding import LabelErrors, ranked
from wiggleroom.findings.leaks import Leaks, shown_leaks
from wiggleroom.findings.outliers import Outliers, shown_outliers
from wiggleroom.results.previews import closest_leaks
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary
from wiggleroom.robustness.held_out import Against, HeldOutL2

_EXAMPLES = 3
_GLARING = 0.9  # At this label score another class is nine times as near as the own.


def estimated_errors(result: Result) -> int | None:
    found = result.find(LabelErrors)
    return None if found is None else found.estimated_errors


def glaring_misfits(result: Result) -> int:
    """Conflicting duplicates aside, which count as copies."""
    return int(((result.samples["label_score"] > _GLARING) & ~in_conflict(result.samples)).sum())


def labels_stand_out(result: Result) -> bool:
    """Where so many samples are suspect, beyond the errors that doubt finds, the features are at fault."""
    return 4 * (result[Labels].suspects - (estimated_errors(result) or 0)) < result[DataSummary].samples


def about_indistinct(result: Result) -> str:
    data = result[DataSummary]
    count = result[Duplicates].indistinct_samples
    cause = "try another model" if data.embedding else "the notes say what was resized, filled in or converted"
    return (
        f"{counted(count, 'sample')} {agreeing(count, 'has', 'have')} the very features of a different sample in "
        f"another class. The labels may well be right, and the features have lost the difference: {cause}."
    )


def copy_groups(result: Result) -> list[list[int]]:
    """The rows of some groups of copies: of identical samples, if the audit looked for no others."""
    samples = result.samples
    return shown_groups(
        samples if NearDuplicates in result else samples.assign(near_duplicate_of=samples["duplicate_of"])
    )


def leak_pairs(against: pd.DataFrame) -> list[tuple[int, int]]:
    """The held-out row and the training row of the clearest leaks."""
    if "leak_score" in against:
        return shown_leaks(against)
    closest = closest_leaks(against)  # Format 1 went by distance alone.
    return list(zip(closest["index"], closest["twin"], strict=True))


def wrong_labels(result: Result) -> Iterator[Statement]:
    errors = estimated_errors(result)
    if errors is None:
        return
    data = result[DataSummary]
    if not errors:
        text = "No label stands out as wrong."
        if misfits := glaring_misfits(result):
            text = f"Doubt finds none, but the label score is above {_GLARING} for {counted(misfits, 'sample')}."
        yield Statement("Wrong labels", text, "estimate")
        return
    text = f"About {counted(errors, 'label')} ({percent(errors / data.samples)}) may be wrong. The likeliest:"
    for _, sample in ranked(result.samples).head(min(errors, _EXAMPLES)).iterrows():
        name = sample_named(result.samples, sample["index"])
        text += f"\nRow {name} is labelled {data.called(sample['label'])}, and looks like "
        text += f"{data.called(sample['likely_label'])} (doubt {min(sample['doubt'], 0.99):.2f})"
    yield Statement("Wrong labels", text, "estimate")


def copies(result: Result) -> Iterator[Statement]:
    found = result.find(NearDuplicates)
    if found is None or found.samples == result[Duplicates].samples:
        return
    text = f"{found.samples:,} samples are the same as another or nearly so, in {counted(found.groups, 'group')}."
    if found.conflicting_groups:
        text += f" The labels differ within {counted(found.conflicting_groups, 'group')}."
    yield Statement("Copies", text, "estimate")


def outliers(result: Result) -> Iterator[Statement]:
    found = result.find(Outliers)
    if found is None or not found.samples:
        return
    names = [f"row {sample_named(result.samples, row)}" for row in shown_outliers(result.samples)[:_EXAMPLES]]
    text = f"Unlike the rest, or nearly blank: {counted(found.samples, 'sample')}, such as {', '.join(names)}."
    yield Statement("Outliers", text, "estimate")


def held_out(result: Result) -> Iterator[Statement]:
    leaks = result.find(Leaks)
    if leaks is None:
        return
    text = (
        f"Of {counted(result[Against].samples, 'held-out sample')}, the training set has {leaks.exact_leaks:,} too "
        f"({leaks.conflicting_leaks:,} with another label), and seems to have near-copies of {leaks.near_leaks:,} "
        f"more. {percent(result[HeldOutL2].nearer_other_share)} are nearer to another class than to their own."
    )
    yield Statement("Held-out set", text, "near-copies estimated" if leaks.near_leaks else "exact")
