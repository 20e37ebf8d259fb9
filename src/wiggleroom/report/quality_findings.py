"""The verdict on wrong labels, copies, leaks and outliers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wiggleroom._core.errors import counted
from wiggleroom.auditing.parts.labels import Labels
from wiggleroom.data.labelled import is_image_shape
from wiggleroom.display.blocks import Finding
from wiggleroom.display.wording import agreeing, class_called, joined, rough_percent, sample_called
from wiggleroom.findings.copies.finding import Duplicates, NearDuplicates, conflict_examples, in_conflict
from wiggleroom.findings.labels.finding import ranked
from wiggleroom.findings.leaks import Leaks
from wiggleroom.findings.outliers import Outliers, shown_outliers
from wiggleroom.report.quality_statements import (
    about_indistinct,
    copy_groups,
    estimated_errors,
    glaring_misfits,
    labels_stand_out,
    leak_pairs,
)
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary
from wiggleroom.robustness.held_out import Against

_EXAMPLES = 3
_LIKELY = 0.5  # From this doubt on, a label is likelier wrong than right.


class _Check(NamedTuple):
    noun: str
    chapter: str
    part: str  # as --only calls it
    was_made: bool
    finding: Finding | None


def quality_findings(result: Result) -> Iterator[Finding]:
    """Each problem, then one line for the checks that found none, and one for those that were not made."""
    checks = [
        _Check("wrong labels", "suspects", "labels", Labels in result, _wrong_labels(result)),
        _Check("copies", "copies", "copies", NearDuplicates in result, _copies(result)),
        _Check("leaks", "against", "", Leaks in result, _leaks(result)),
        _Check("outliers", "outliers", "outliers", Outliers in result, _outliers(result)),
    ]
    problems = [check.finding for check in checks if check.finding]
    yield from problems
    if result[Duplicates].indistinct_samples:
        yield Finding("Same features", about_indistinct(result), ["details"])
    if passed := [check for check in checks if check.was_made and not check.finding]:
        text = f"No sign of {joined([check.noun for check in passed], 'or')}."
        yield Finding("Fine" if problems else "Looks clean", text, [check.chapter for check in passed], tone="fine")
    if left_out := [check for check in checks if not check.was_made]:
        yield Finding("Not checked", _how_to_check(left_out))


def wants_embedding(result: Result) -> bool:
    """Whether these are pixels, which say too little about the classes to find wrong labels."""
    data = result[DataSummary]
    return Labels in result and not labels_stand_out(result) and data.embedding is None and is_image_shape(data.shape)


def _how_to_check(left_out: list[_Check]) -> str:
    sentences = []
    if parts := [check for check in left_out if check.part]:
        nouns = joined([check.noun for check in parts]).capitalize()
        sentences.append(f"{nouns}: add --only {','.join(check.part for check in parts)}.")
    if len(parts) < len(left_out):
        sentences.append("Leaks into a test set: add --against TEST.")
    return " ".join(sentences)


def _wrong_labels(result: Result) -> Finding | None:
    if Labels not in result:
        return None
    data = result[DataSummary]
    errors = estimated_errors(result)
    if errors:
        count = errors
        is_likely = result.samples["doubt"].max() >= _LIKELY
        verb = f"{agreeing(count, 'is', 'are')} probably" if is_likely else "may be"
        labels = "One label" if count == 1 else f"About {count:,} labels ({rough_percent(count / data.samples)})"
        text = f"{labels} {verb} wrong."
    else:  # A result without doubt, or one that it finds clean: a glaring misfit must be named all the same.
        count = result[Labels].suspects if errors is None else glaring_misfits(result)
        text = f"{counted(count, 'sample')} {agreeing(count, 'fits', 'fit')} another class better."
    if not labels_stand_out(result):
        remedy = "--embed auto does better" if wants_embedding(result) else "better features would help"
        caveat = "That is rough, as the classes overlap" if count else "It is hard to say, as the classes overlap"
        text = f"{text if count else ''} {caveat}: {remedy}.".lstrip()
    elif not count:
        return None
    return Finding("Wrong labels", text, ["suspects"], _likeliest_wrong(result, count, bool(errors)), "problem")


def _likeliest_wrong(result: Result, count: int, by_doubt: bool) -> list[str]:
    data = result[DataSummary]
    undisputed = result.samples[~in_conflict(result.samples)]  # The others stand under copies.
    is_calibrated = by_doubt and labels_stand_out(result)
    points: list[str] = []
    for _, sample in ranked(undisputed, "doubt" if by_doubt else "label_score").head(min(count, _EXAMPLES)).iterrows():
        if by_doubt and sample["doubt"] < _LIKELY and points:
            break
        name = sample_called(result.samples, sample["index"])
        likely = class_called(sample["likely_label" if by_doubt else "suggested_label"], data)
        chance = f" ({min(sample['doubt'], 0.99):.0%} likely wrong)" if is_calibrated else ""
        points.append(f"{name}: labelled {class_called(sample['label'], data)}, looks like {likely}{chance}")
    return points


def _copies(result: Result) -> Finding | None:
    same = result[Duplicates]
    alike = result.find(NearDuplicates)
    found = alike or same
    if not found.groups:
        return None
    spare = found.samples - found.groups
    identical = same.samples - same.groups
    near = spare - identical
    text = counted(spare, "sample")
    if not near:
        text += agreeing(spare, " is an exact copy of another.", " are exact copies of others.")
    elif not identical:
        text += agreeing(spare, " looks like a copy of another.", " look like copies of others.")
    else:
        text += f" are copies of others: {identical:,} exact, and about {near:,} near."
    if found.conflicting_groups:
        text += f" The labels disagree in {counted(found.conflicting_groups, 'case')}."
    return Finding("Copies", text, ["copies"], _copy_examples(result), "problem")


def _copy_examples(result: Result) -> list[str]:
    samples = result.samples
    data = result[DataSummary]
    first, *others = (conflict_examples(samples) or copy_groups(result))[0]
    labels = samples["label"]
    second = next((row for row in others if labels.iloc[row] != labels.iloc[first]), others[0])
    is_reworded = "shown" in samples and samples["shown"].iloc[[first, second]].nunique() > 1
    point = f"{sample_called(samples, first)} and {sample_called(samples, second, with_text=is_reworded)}"
    if labels.iloc[first] != labels.iloc[second]:
        point += f", labelled {class_called(labels.iloc[first], data)} and {class_called(labels.iloc[second], data)}"
    return [point]


def _leaks(result: Result) -> Finding | None:
    leaks = result.find(Leaks)
    count = leaks.exact_leaks + leaks.near_leaks if leaks else 0
    if leaks is None or not count:
        return None
    tested = result[Against].samples
    text = f"{count:,} of {counted(tested, 'test sample')} {agreeing(count, 'is', 'are')} in the training set too"
    if leaks.exact_leaks and leaks.near_leaks:
        text += f" ({leaks.exact_leaks:,} exactly, about {leaks.near_leaks:,} nearly)"
    elif leaks.near_leaks:
        text += " (nearly, by our estimate)"
    table = result.table("against")
    held, training = leak_pairs(table)[0]
    verb = "is the same as" if table["leak"].iloc[held] == "exact" else "resembles"
    original = sample_called(result.samples, training, with_text=False)
    leaked = sample_called(table, held)
    point = f"{leaked} {verb} {original}" if original.startswith("train") else f"{leaked} {verb} {original} in training"
    return Finding("Leaks", f"{text}, which flatters test accuracy.", ["against"], [point], "problem")


def _outliers(result: Result) -> Finding | None:
    found = result.find(Outliers)
    if found is None or not found.samples:
        return None
    worst = sample_called(result.samples, shown_outliers(result.samples)[0])
    text = f"{counted(found.samples, 'sample')} {agreeing(found.samples, 'looks', 'look')} unlike the rest"
    text += f": {worst}." if found.samples == 1 else f", most of all {worst}."
    return Finding("Outliers", text, ["outliers"], tone="problem")
