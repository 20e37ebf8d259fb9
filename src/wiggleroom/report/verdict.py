"""The verdict on an audit, built once for the terminal, the report and a notebook."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from wiggleroom._core.errors import counted
from wiggleroom._core.terminal import command, nearby
from wiggleroom.display.blocks import Finding, NextStep, Verdict
from wiggleroom.display.wording import agreeing, rough_number, shortened
from wiggleroom.models.topic import model_findings
from wiggleroom.report.commands import audit_again, unused_folder
from wiggleroom.report.quality_findings import quality_findings, wants_embedding
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary
from wiggleroom.robustness.separation import class_findings
from wiggleroom.robustness.verdict import proved_reach, room_findings
from wiggleroom.studies.topic import study_findings

_LONGEST_COMMAND = 400  # Many excluded rows would fill the screen.
_FOR_EMBEDDING = {"embed": "auto", "size": None, "fit": None, "standardize": None, "unit_norm": None}


def verdict(result: Result, *, notes_are_above: bool = False, is_portable: bool = False) -> Verdict:
    """A portable verdict, as in the report, names no path, since the folder may move."""
    quality = list(quality_findings(result))
    findings = [
        *(finding for finding in quality if finding.chapters),
        *class_findings(result),
        *room_findings(result),
        *model_findings(result),
        *study_findings(result),
        *(finding for finding in quality if not finding.chapters),
        *_notes(result, notes_are_above),
    ]
    return Verdict(headline(result), findings, _next_step(result, quality, is_portable))


def headline(result: Result) -> str:
    data = result[DataSummary]
    text = f"{shortened(data.name)}: {counted(data.samples, 'sample')} in {counted(data.classes, 'class')}"
    if data.embedding is not None:
        text += f", as embeddings of the {data.embedding.inputs}"
    return text


def _notes(result: Result, are_above: bool) -> Iterator[Finding]:
    notes = result.summary["notes"]
    skipped = result[DataSummary].skipped
    sentences = [f"{counted(skipped, 'unusable row')} {agreeing(skipped, 'was', 'were')} skipped."] if skipped else []
    if notes:
        which = "the note" if len(notes) == 1 else f"the {len(notes):,} notes"
        sentences.append(f"Check {which}{' above' if are_above else ''} for guesses and warnings.")
    if sentences:
        points = () if are_above else notes
        yield Finding("Notes", " ".join(sentences), ["notes"], points, "problem" if skipped else "plain")


def _next_step(result: Result, quality: Sequence[Finding], is_portable: bool) -> NextStep:
    first = ""
    if is_portable:
        folder = "./"
        first = "go to the result folder, and "
    elif result.folder is None:
        folder = "RESULT"
        first = "save the result with .save(RESULT), and "
    else:
        folder = nearby(result.folder)
        out = unused_folder(result.folder, "embedded")
        again = audit_again(result, out, _FOR_EMBEDDING) if wants_embedding(result) else None
        if again and len(again) <= _LONGEST_COMMAND:
            return NextStep("audit what the images show, in place of their pixels", again)
    if any(finding.tone == "problem" for finding in quality):
        return NextStep(f"{first}review the findings to keep, relabel or drop each", command("review", folder))
    proved = proved_reach(result)
    attack = ["--epsilon", f"l2:{rough_number(proved.radius, math.floor)}".replace(",", "")] if proved else []
    probe = command("probe", folder, "--model", "mine=model.onnx", *attack)
    return NextStep(f"{first}test your own model, with its file in place of model.onnx", probe)
