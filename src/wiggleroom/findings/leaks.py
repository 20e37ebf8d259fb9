"""Held-out samples that the training set has too, or nearly so."""

from __future__ import annotations

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.errors import agreeing, counted
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.display.blocks import Block, Card, Groups
from wiggleroom.display.cards import SampleCards
from wiggleroom.display.wording import sample_called
from wiggleroom.engine.part import Audit, Output, Part, Stacked, stacked
from wiggleroom.findings.copies.confirming import confirmed, identical_inputs
from wiggleroom.findings.copies.earlier_results import with_confirmed_groups, with_confirmed_leaks
from wiggleroom.findings.copies.finding import group_rows
from wiggleroom.findings.copies.nominating import Search, close_pairs
from wiggleroom.findings.kind import Kind, Queue, Words
from wiggleroom.findings.neighbors import LIST_LENGTH, Images, images_of
from wiggleroom.geometry.neighbors.lists import nearest_lists
from wiggleroom.results.result import Result
from wiggleroom.results.schema import Section


class Leaks(Section):
    place = "against"
    exact_leaks: Annotated[int, "Held-out samples that are identical to a training sample."]
    conflicting_leaks: Annotated[int, "Those whose label differs from that sample's."]
    near_leaks: Annotated[int, "Further ones that are copies of one."]


def _stacked_images(both: Stacked) -> Images | None:
    training, held = images_of(both.data), images_of(both.held_out)
    if training is None or held is None:
        return None
    if training.embedded:
        return Images(np.concatenate([training.pixels, held.pixels]), embedded=True)
    return Images(both.values.reshape(-1, *training.pixels.shape[1:]), embedded=False)


def _likeliest_originals(both: Stacked, identical: Array, runner: Runner) -> tuple[Array, Array]:
    """For each held-out sample the position of a training sample, and the remoteness of that pair; inf for none."""
    count = len(both.data)
    members = np.unique(identical[:count])
    queries = np.arange(count, len(both.values))
    lists = nearest_lists(both.values, members, queries, LIST_LENGTH, runner.step("lists", "Leaks"))
    labels = np.concatenate([both.data.labels, np.full(len(queries), -1)])
    close = close_pairs(Search(both.values, labels, _stacked_images(both), members, queries), lists, runner)
    close.remoteness[identical[close.positions[:, 0]] < count] = np.inf  # An exact leak needs no confirming.
    pairs = confirmed(close, [both.data, both.held_out], runner)
    held, best = np.unique(pairs.positions[:, 0] - count, return_index=True)
    originals, remoteness = np.zeros(len(queries), np.int64), np.full(len(queries), np.inf)
    originals[held], remoteness[held] = pairs.positions[best, 1], pairs.remoteness[best]
    return originals, remoteness


def _twins(both: Stacked, identical: Array) -> tuple[Array, Array]:
    """For exact leaks: an identical training sample, with another label if there is one, and whether there is."""
    labels, count = both.data.labels, len(both.data)
    first = np.minimum(identical[count:], count - 1)
    dissenting = np.flatnonzero(labels != labels[identical[:count]])[::-1]
    second = np.arange(count)
    second[identical[dissenting]] = dissenting
    theirs = both.held_out.labels_among(both.data.classes)
    twins = np.where(labels[first] == theirs, second[first], first)
    return twins, labels[twins] != theirs


def _compute(audit: Audit, runner: Runner) -> Output:
    both = stacked(audit)
    count = len(both.data)
    identical = identical_inputs([both.data, both.held_out], both.values, runner)
    exact = identical[count:] < count
    originals, remoteness = _likeliest_originals(both, identical, runner)
    twins, conflicts = _twins(both, identical)
    near = ~exact & (remoteness < 1)

    columns = both.columns()
    columns.add("leak", np.array([None, "near", "exact"])[2 * exact + near], "string")
    columns.add("leak_score", 1 / (1 + np.where(exact, 0, remoteness)))
    columns.add_rows("leak_of", np.where(exact, twins, originals))
    record = Leaks(
        exact_leaks=int(exact.sum()), conflicting_leaks=int(np.sum(exact & conflicts)), near_leaks=int(near.sum())
    )
    return Output(sections=[record], held_out_columns=columns)


def _pairs(result: Result) -> pd.DataFrame:
    leaks = result.table("against").dropna(subset="leak").sort_values("leak_score", ascending=False, kind="stable")
    return pd.DataFrame({"row": leaks["leak_of"], "score": leaks["leak_score"], "held_out": leaks["index"]})


def _with_their_copies(result: Result, pairs: pd.DataFrame) -> pd.DataFrame:
    """A case has the training sample first, and then the rest of its group."""
    pairs = pairs[result.table("against")["leak"].notna().to_numpy()[pairs["held_out"].to_numpy(np.int64)]]
    groups = pd.DataFrame({"group": group_rows(result.samples), "copy": result.samples["index"]})
    cases = pairs.assign(group=groups["group"].to_numpy()[pairs["row"]]).merge(groups, on="group")
    cases = cases.assign(later=cases["copy"] != cases["row"], row=cases["copy"])
    return cases.sort_values(["case", "later"], kind="stable")[pairs.columns]


def _confirmed(result: Result, runner: Runner) -> Result:
    return with_confirmed_leaks(with_confirmed_groups(result, runner), KIND.found(result), runner)


def _words(result: Result, cases: pd.DataFrame) -> Words | None:
    if cases.empty:
        return None
    leaks, table = result[Leaks], result.table("against")
    count = leaks.exact_leaks + leaks.near_leaks
    tested = counted(int((table["status"] == "used").sum()), "test sample")
    text = f"{count:,} of {tested} {agreeing(count, 'is', 'are')} in the training set too"
    if leaks.exact_leaks and leaks.near_leaks:
        text += f" ({leaks.exact_leaks:,} exactly, about {leaks.near_leaks:,} nearly)"
    elif leaks.near_leaks:
        text += " (nearly, by our estimate)"
    text += ", which flatters test accuracy."
    if leaks.conflicting_leaks:
        text += f" The labels differ for {leaks.conflicting_leaks:,} of the exact ones."
    held, training = cases["held_out"].iloc[0], cases["row"].iloc[0]
    verb = "is the same as" if table["leak"].iloc[held] == "exact" else "resembles"
    original = sample_called(result.samples, training, with_text=False)
    where = "" if original.startswith("train") else " in training"
    return Words(text, [f"{sample_called(table, held)} {verb} {original}{where}"])


def _evidence(result: Result, cases: pd.DataFrame, cards: SampleCards) -> list[Block]:
    shown = []
    for case in KIND.first_cases(cases, KIND.queues[0]):
        held, training = case["held_out"].iloc[0], case["row"].iloc[0]
        caption = "identical" if result.table("against")["leak"].iloc[held] == "exact" else "a near-copy"
        shown.append(Card([cards.item("held out", held, held_out=True), cards.item("training", training)], caption))
    return [Groups(shown, "The clearest leaks")]


_PROMPT = "The training set has this held-out sample too. Dropping it from training keeps the test fair."
KIND = Kind(
    name="leaks",
    title="Leaks",
    parts=(
        Part(
            name="leaks",
            compute=_compute,
            sections=(Leaks,),
            selectable=False,
            joins=lambda audit: audit.held_out is not None,
            needs=("against",),
            extent=lambda _: 1,
            revision=1,
        ),
    ),
    question="leak",
    find=_pairs,
    about=(
        "A held-out sample that is also in the training set, or nearly so, inflates test accuracy. Near-copies are an "
        "estimate. The column leak in against.parquet has them all."
    ),
    arrange=_with_their_copies,
    words=_words,
    evidence=_evidence,
    confirmed=_confirmed,
    queues=(Queue("leaks", "Leaks", _PROMPT, has_groups=True, shown=12),),
    chapter="against",
    dropped_as="as a leak",
    option=("--against", "HELD_OUT"),
    lacking="Leaks into a test set: add --against TEST.",
)
