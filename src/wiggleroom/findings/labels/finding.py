"""Wrong labels: each sample's doubt, what is said of it, and suspects.csv."""

from __future__ import annotations

import hashlib
import math
from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, agreeing, counted, whole_number
from wiggleroom._core.notes import Note, note
from wiggleroom._core.runner import Runner
from wiggleroom._core.spreadsheet import to_csv
from wiggleroom._core.types import Json
from wiggleroom.data.labelled import is_image_shape
from wiggleroom.display.blocks import Block, Card, Cards
from wiggleroom.display.cards import SampleCards, first_and_folded
from wiggleroom.display.wording import class_called, rough_percent, sample_called
from wiggleroom.engine.part import Audit, Columns, Output, Part, Shown
from wiggleroom.findings.copies.finding import copy_groups, in_conflict, indistinct
from wiggleroom.findings.kind import MOST_IN_VIEW, Choice, Kind, Queue, Rule, Words
from wiggleroom.findings.labels.doubt import label_doubts
from wiggleroom.findings.labels.kernel_ridge import block_size
from wiggleroom.findings.labels.probabilities import Probabilities, read_probabilities
from wiggleroom.findings.neighbors import neighbor_lists
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary, Section

_LIKELY = 0.5  # From this doubt on, a label is likelier wrong than right.
_WORTH_A_LOOK = 0.1
_LEAST_TELLING = 0.01
_OVERLAPPING = 0.25  # Where this share disagrees with the rest, beyond the wrong labels, the features are at fault.
_LEAST_QUEUED = 500  # or a tenth of the samples, if that is less
_LEAST_LISTED = 100
_EXAMPLES = 3  # in the verdict, and cards in a row
_WITH_PROBABILITIES = 1 << 32
_QUEUE = Queue("labels", "Doubtful labels", "Is this label right?", score_name="doubt")
_COLUMNS = ("index", "id", "label", "rank_in_class", "reason", "neighbor_id", "shown", "doubt", "likely_label")
_NAME_COLUMNS = {"label": "label_name", "likely_label": "likely_name"}


class LabelErrors(Section):
    place = "labels"
    estimated_errors: Annotated[int | None, "How many labels are probably wrong: the sum of doubt."] = None


def _probabilities(audit: Audit) -> Probabilities | None:
    given = audit.settings.probabilities
    return None if given is None else audit.shared("probabilities", lambda: read_probabilities(given, audit.data))


def _settings(audit: Audit) -> Json:
    """A call with no --probabilities keeps a result that had them."""
    given = _probabilities(audit)
    return {} if given is None else {"probabilities": hashlib.sha256(given.values.tobytes()).hexdigest()[:12]}


def _extent(audit: Audit) -> int:
    """More memory allows larger blocks, which give better evidence."""
    has_probabilities = audit.settings.probabilities is not None
    return block_size(len(audit.data), audit.runner.memory) + _WITH_PROBABILITIES * has_probabilities


def _warnings(audit: Audit) -> list[Note]:
    given = _probabilities(audit)
    return [] if given is None else [note("probabilities", str(text)) for text in given.notes]


def _compute(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    given = _probabilities(audit)
    groups = copy_groups(audit)
    found = label_doubts(
        data.features.values, data.labels, groups, neighbor_lists(audit), given and given.values, runner
    )
    unseen = indistinct(audit, groups)  # The features say nothing of what sets these apart.
    if unseen.any():
        found.chance[unseen] = np.minimum(found.chance[unseen], found.chance[~unseen].mean() if not unseen.all() else 0)
    columns = Columns(data)
    columns.add("doubt", found.chance)
    columns.add("likely_label", np.array([*data.classes, None], object)[found.likely], "string")
    is_known = not np.isnan(found.chance).any()
    record = LabelErrors(estimated_errors=round(found.chance.sum()) if is_known else None)
    return Output(sections=[record], columns=columns, details={"disagreeing": found.disagreeing})


def _cases(result: Result) -> pd.DataFrame:
    scored = result.samples.dropna(subset="doubt").sort_values("doubt", ascending=False, kind="stable")
    return pd.DataFrame({"row": scored["index"], "score": scored["doubt"], "suggestion": scored["likely_label"]})


def _queued(result: Result, cases: pd.DataFrame) -> pd.DataFrame:
    least = _LIKELY if result[LabelErrors].estimated_errors is None else _WORTH_A_LOOK
    count = max((cases["score"] >= least).sum(), min(_LEAST_QUEUED, math.ceil(len(cases) / 10)))
    return cases.assign(queue=cases["queue"].where(cases.index < count, ""))


def _undisputed(result: Result, cases: pd.DataFrame) -> pd.DataFrame:
    """Conflicting duplicates stand under copies."""
    return cases[~in_conflict(result.samples).to_numpy()[cases["row"]]]


def classes_overlap(result: Result) -> bool:
    """Whether the features say too little about the classes to find wrong labels."""
    if "labels" not in result.entries:
        return False
    beyond = result.entries["labels"].details.get("disagreeing", 0) - (result[LabelErrors].estimated_errors or 0)
    return bool(beyond >= _OVERLAPPING * result[DataSummary].samples)


def wants_embedding(result: Result) -> bool:
    data = result[DataSummary]
    return classes_overlap(result) and data.embedding is None and is_image_shape(data.shape)


def _count(result: Result, cases: pd.DataFrame) -> int:
    """Where less than one label is expected to be wrong, one that stands out must be named all the same."""
    errors = result[LabelErrors].estimated_errors
    return errors or int((_undisputed(result, cases)["score"] > (_LIKELY if errors is None else _WORTH_A_LOOK)).sum())


def _words(result: Result, cases: pd.DataFrame) -> Words | None:
    if cases.empty:
        return Words("There are too few samples of each class to tell.")
    data = result[DataSummary]
    count = _count(result, cases)
    if result[LabelErrors].estimated_errors:
        verb = f"{agreeing(count, 'is', 'are')} probably" if cases["score"].iloc[0] >= _LIKELY else "may be"
        labels = "One label" if count == 1 else f"About {count:,} labels ({rough_percent(count / data.samples)})"
        text = f"{labels} {verb} wrong."
    else:
        text = f"{counted(count, 'sample')} may fit another class better."
    if classes_overlap(result):
        remedy = "--embed auto does better" if wants_embedding(result) else "better features would help"
        caveat = f"{text} That is rough" if count else "It is hard to say"
        text = f"{caveat}, as the classes overlap: {remedy}."
    elif not count:
        return None
    first = _undisputed(result, cases).head(min(count, _EXAMPLES))
    examples = []
    for place, (row, score, likely) in enumerate(zip(first["row"], first["score"], first["suggestion"], strict=True)):
        if not place or score >= _LIKELY:
            labelled = class_called(result.samples["label"].iloc[row], data)
            examples.append(
                f"{sample_called(result.samples, row)}: labelled {labelled}, {_looks(result, score, likely)}"
            )
    return Words(text, examples)


def _looks(result: Result, score: float, likely: str) -> str:
    """A score is given as a chance only where it is one."""
    text = f"looks like {class_called(likely, result[DataSummary])}"
    if result[LabelErrors].estimated_errors is None or classes_overlap(result):
        return text
    if score < _LEAST_TELLING:
        return f"under {_LEAST_TELLING:.0%} likely wrong"
    return f"{text} ({min(score, 0.99):.0%} likely wrong)"


def _nearest(result: Result, rows: pd.Series[int], labels: pd.Series[str], *, same: bool = True) -> pd.Series[int]:
    """For each row the nearest of its listed neighbours that has this label, or else that has not."""
    samples = result.samples
    lists = result.arrays("neighbors").get("row")
    if lists is None or not lists.shape[1]:
        return pd.Series(pd.NA, rows.index, "Int64")
    near = lists[np.searchsorted(np.flatnonzero(samples["status"] == "used"), rows)]
    fits = (near >= 0) & (
        (samples["label"].fillna("").to_numpy(object)[near] == labels.to_numpy(object)[:, None]) == same
    )
    return pd.Series(near[np.arange(len(near)), fits.argmax(axis=1)], rows.index, "Int64").where(fits.any(axis=1))


def _beside(result: Result, cases: pd.DataFrame) -> pd.DataFrame:
    """With the nearest sample of its `own` class, and of the one that it is `like` or else of any other."""
    theirs = result.samples.iloc[cases["row"]].set_index(cases.index)
    own = theirs["own_l2_neighbor"].fillna(_nearest(result, cases["row"], theirs["label"]))
    other = theirs["l2_neighbor"].fillna(_nearest(result, cases["row"], theirs["label"], same=False))
    return cases.assign(own=own, like=_nearest(result, cases["row"], cases["suggestion"].fillna("")).fillna(other))


def _first(result: Result, cases: pd.DataFrame) -> pd.DataFrame:
    return _beside(result, _undisputed(result, cases).head(_QUEUE.shown))


def _shown(result: Result, cases: pd.DataFrame) -> Shown:
    return Shown(_first(result, cases)[["row", "like", "own"]].melt()["value"].dropna().tolist())


def _evidence(result: Result, cases: pd.DataFrame, cards: SampleCards) -> list[Block]:
    roles = {"row": "labelled", "like": "near, other", "own": "near, same"}
    shown = [
        Card(
            [cards.item(role, case[name]) for name, role in roles.items()],
            _looks(result, case["score"], case["suggestion"]),
        )
        for case in _first(result, cases).to_dict("records")
    ]
    in_view = min(_EXAMPLES * math.ceil(_count(result, cases) / _EXAMPLES), MOST_IN_VIEW)
    return [*first_and_folded(Cards(shown, "The most doubtful"), in_view)]


def suspects(result: Result) -> pd.DataFrame:
    """The conflicting duplicates, and then the most doubtful labels."""
    samples = result.samples
    cases = KIND.cases(result) if KIND.is_in(result) else pd.DataFrame({"row": [], "score": []}).astype({"row": int})
    cases = _undisputed(result, cases)
    ranks = cases.groupby(samples["label"].to_numpy(object)[cases["row"]]).cumcount() + 1
    is_listed = (cases["score"] > _LIKELY) | (np.arange(len(cases)) < _LEAST_LISTED) | (ranks == 1)
    conflicts = samples[in_conflict(samples)].sort_values("duplicate_of", kind="stable")
    doubted = samples.iloc[cases["row"][is_listed]].assign(rank_in_class=ranks[is_listed].to_numpy(), reason="doubt")
    table = pd.concat([conflicts.assign(reason="conflicting duplicate"), doubted], ignore_index=True)
    other = table["l2_neighbor"].fillna(_nearest(result, table["index"], table["label"], same=False))
    table = table.assign(neighbor_id=samples["id"].reindex(other).to_numpy()).astype({"rank_in_class": "Int64"})
    table = table.filter(_COLUMNS)
    names = result[DataSummary].class_names
    if names is None:
        return table
    return table.assign(**{name: table[label].map(names) for label, name in _NAME_COLUMNS.items() if label in table})


def _suspects_csv(result: Result) -> str | None:
    return to_csv(suspects(result)) if "labels" in result.entries else None


def _drop_suspects(choice: Choice, cases: pd.DataFrame, count: object) -> None:
    if count is True:
        raise InputError("Say how many of the most doubtful labels to drop, with --suspects N.")
    candidates = choice.samples["index"][choice.left & ~choice.spared("label")]
    worst = cases["row"][cases["row"].isin(candidates)].head(whole_number(count, "--suspects", 0))
    choice.drop(choice.among(worst), "label", "suspect label")


_PART = Part(
    name="labels",
    compute=_compute,
    sections=(LabelErrors,),
    columns={"doubt": "float64", "likely_label": "string"},
    views={"suspects.csv": _suspects_csv},
    needs=("copies",),
    settings=_settings,
    extent=_extent,
    revision=1,
    warnings=_warnings,
    options=("probabilities",),
)
KIND = Kind(
    name="labels",
    title="Wrong labels",
    parts=(_PART,),
    question="label",
    find=_cases,
    about=(
        "Each label is judged by the other samples, with the sample and its copies left out. That is a reason to "
        "look, not proof. suspects.csv has the list, and wiggleroom review takes you through it. Beside each sample "
        "stand a near one with another label, and one with the same."
    ),
    arrange=_queued,
    words=_words,
    evidence=_evidence,
    shown=_shown,
    queues=(_QUEUE,),
    rules=(Rule("suspects", _drop_suspects, "labels", rank=0),),
    chapter="suspects",
    dropped_as="for its label",
)
