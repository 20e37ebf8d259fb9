"""Held-out samples that the training set has too, or nearly so, and those that lie in tight clusters with it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import agreeing, counted
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.display.blocks import Block, Card, Groups, Text
from wiggleroom.display.cards import SampleCards
from wiggleroom.display.wording import sample_called
from wiggleroom.engine.part import Audit, Columns, Output, Part, Shown, Stacked, stacked
from wiggleroom.findings.clusters import Clusters, clusters_across, ranked_columns
from wiggleroom.findings.copies.confirming import confirmed, identical_inputs
from wiggleroom.findings.copies.earlier_results import with_confirmed_groups, with_confirmed_leaks
from wiggleroom.findings.copies.finding import BY_CHANCE, SEES_NEAR, group_rows
from wiggleroom.findings.copies.nominating import Pairs, Search, close_pairs, sees_near_copies
from wiggleroom.findings.kind import Choice, Kind, Queue, Rule, Words
from wiggleroom.findings.neighbors import LIST_LENGTH, Images, images_of, neighbor_lists
from wiggleroom.geometry.neighbors.lists import NeighborLists, nearest_lists
from wiggleroom.results.previews import spaced_links
from wiggleroom.results.result import Result
from wiggleroom.results.schema import Section

_SEES_CLUSTERS = "sees_clusters"  # a detail of the entry
_WORTH_SPLITTING = 0.01  # the clustered share from which the verdict gives advice
_SHOWN_CLUSTERS = 6
_SHOWN_MEMBERS = 2


class Leaks(Section):
    place = "against"
    exact_leaks: Annotated[int, "Held-out samples that are identical to a training sample."]
    conflicting_leaks: Annotated[int, "Those whose label differs from that sample's."]
    near_leaks: Annotated[int, "Further ones that are copies of one."]
    clustered_share: Annotated[
        float | None, "The share of held-out samples that lie in one tight cluster with training samples."
    ] = None


def _stacked_images(both: Stacked) -> Images | None:
    training, held = images_of(both.data), images_of(both.held_out)
    if training is None or held is None:
        return None
    if training.embedded:
        return Images(np.concatenate([training.pixels, held.pixels]), embedded=True)
    return Images(both.values.reshape(-1, *training.pixels.shape[1:]), embedded=False)


def _search(both: Stacked, identical: Array) -> Search:
    count = len(both.data)
    labels = np.concatenate([both.data.labels, np.full(len(both.held_out), -1)])
    return Search(
        both.values, labels, _stacked_images(both), np.unique(identical[:count]), np.arange(count, len(labels))
    )


def _likeliest_originals(both: Stacked, identical: Array, close: Pairs, runner: Runner) -> tuple[Array, Array]:
    """For each held-out sample the position of a training sample, and the remoteness of that pair; inf for none."""
    count = len(both.data)
    close.remoteness[identical[close.positions[:, 0]] < count] = np.inf  # An exact leak needs no confirming.
    pairs = confirmed(close, [both.data, both.held_out], runner)
    held, best = np.unique(pairs.positions[:, 0] - count, return_index=True)
    originals, remoteness = np.zeros(len(both.held_out), np.int64), np.full(len(both.held_out), np.inf)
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


def _clusters(audit: Audit, members: Array, held: NeighborLists, runner: Runner) -> Clusters:
    """A table is searched afresh, without its categories. For other data the lists are at hand."""
    both = stacked(audit)
    count = len(both.data)
    ranked = ranked_columns(both.values) if _may_have_categories(both.data) else None
    if ranked is None:
        index, distance = neighbor_lists(audit)
        own = NeighborLists(index[members], distance[members] * both.scale)
        return clusters_across(both.values, both.data.labels, members, own, held, runner)
    queries = np.concatenate([members, np.arange(count, len(ranked))])
    lists = nearest_lists(ranked, members, queries, LIST_LENGTH, runner.step("ranked", "Clusters"))
    own, held = map(NeighborLists, *(np.split(array, [len(members)]) for array in lists))
    return clusters_across(ranked, both.data.labels, members, own, held, runner)


def _may_have_categories(data: LabelledData) -> bool:
    return data.embedded is None and images_of(data) is None


def _compute(audit: Audit, runner: Runner) -> Output:
    both = stacked(audit)
    count = len(both.data)
    identical = identical_inputs([both.data, both.held_out], both.values, runner)
    exact = identical[count:] < count
    search = _search(both, identical)
    lists = nearest_lists(both.values, search.members, search.queries, LIST_LENGTH, runner.step("lists", "Leaks"))
    originals, remoteness = _likeliest_originals(both, identical, close_pairs(search, lists, runner), runner)
    clusters = _clusters(audit, search.members, lists, runner)
    twins, conflicts = _twins(both, identical)
    near = ~exact & (remoteness < 1)

    columns = both.columns()
    columns.add("leak", np.array([None, "near", "exact"])[2 * exact + near], "string")
    columns.add("leak_score", 1 / (1 + np.where(exact, 0, remoteness)))
    columns.add_rows("leak_of", np.where(exact, twins, originals))
    columns.add_rows("cluster", clusters.held_out)
    training = Columns(both.data)
    training.add_rows("cluster", clusters.training[identical[:count]])
    record = Leaks(
        exact_leaks=int(exact.sum()),
        conflicting_leaks=int(np.sum(exact & conflicts)),
        near_leaks=int(near.sum()),
        clustered_share=float(np.mean(clusters.held_out >= 0)),
    )
    details = {SEES_NEAR: sees_near_copies(search, lists), _SEES_CLUSTERS: clusters.could_be_seen}
    return Output(sections=[record], columns=training, held_out_columns=columns, details=details)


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


class _Straddling(NamedTuple):
    """The rows of one cluster."""

    held_out: Array
    training: Array


def _straddling(result: Result) -> list[_Straddling]:
    """Those with the most held-out samples first. They are no cases: nothing is dropped for lying in one."""
    if not result[Leaks].clustered_share:
        return []
    held_out, training = (result.table(name).groupby("cluster").indices for name in ("against", "samples"))
    found = [_Straddling(np.asarray(rows), np.asarray(training[cluster])) for cluster, rows in held_out.items()]
    return sorted(found, key=lambda cluster: -len(cluster.held_out))


def _shown_clusters(result: Result) -> Iterator[tuple[_Straddling, _Straddling]]:
    """Each, and the few of its rows that stand for it."""
    for cluster in _straddling(result)[:_SHOWN_CLUSTERS]:
        spaced = spaced_links(len(cluster.training) - 1, _SHOWN_MEMBERS)
        yield cluster, _Straddling(cluster.held_out[[len(cluster.held_out) // 2]], cluster.training[spaced])


def _words(result: Result, cases: pd.DataFrame) -> Words | None:
    said = [] if cases.empty else [_of_copies(result, cases)]
    if clusters := _straddling(result):
        said.append(_of_clusters(result, clusters))
    examples = [example for words in said for example in words.examples]
    return Words(" ".join(words.text for words in said), examples) if said else None


def _cannot_tell(result: Result) -> str:
    details = result.entries["leaks"].details
    if not details.get(SEES_NEAR, True):
        return f"No test sample is identical to a training sample. {BY_CHANCE}"
    if not details.get(_SEES_CLUSTERS, True):
        return (
            "No test sample is a copy of a training sample. With so few samples, or columns of many values, clusters "
            "such as one patient's visits cannot be seen."
        )
    return ""


def _tested(result: Result) -> str:
    return counted(int((result.table("against")["status"] == "used").sum()), "test sample")


def _example(result: Result, held: int, verb: str, training: int) -> str:
    """Each sample with its side of the split, unless its name shows that."""
    tested = sample_called(result.table("against"), held)
    original = sample_called(result.samples, training, with_text=False)
    side = "held-out text " if tested.startswith('"') else "" if tested.startswith(("test", "val")) else "held-out "
    return f"{side}{tested} {verb} {original}{'' if original.startswith('train') else ' in training'}"


def _of_clusters(result: Result, clusters: list[_Straddling]) -> Words:
    count = sum(len(cluster.held_out) for cluster in clusters)
    where = "a tight cluster" if len(clusters) == 1 else f"{len(clusters):,} tight clusters"
    text = f"{count:,} of {_tested(result)} {agreeing(count, 'lies', 'lie')} in {where} with training samples."
    if (result[Leaks].clustered_share or 0) >= _WORTH_SPLITTING:
        text += (
            " If a cluster is one clip, patient or the like, and no true sub-class, test accuracy is too high: "
            "split by group."
        )
    held, training = clusters[0]
    return Words(text, [_example(result, held[0], "is in one cluster with", training[0])])


def _of_copies(result: Result, cases: pd.DataFrame) -> Words:
    leaks = result[Leaks]
    count = leaks.exact_leaks + leaks.near_leaks
    text = f"{count:,} of {_tested(result)} {agreeing(count, 'is', 'are')} in the training set too"
    if leaks.exact_leaks and leaks.near_leaks:
        text += f" ({leaks.exact_leaks:,} exactly, about {leaks.near_leaks:,} nearly)"
    elif leaks.near_leaks:
        text += " (nearly, by our estimate)"
    text += ", which flatters test accuracy."
    if leaks.conflicting_leaks:
        text += f" The labels differ for {leaks.conflicting_leaks:,} of the exact ones."
    held, training = cases["held_out"].iloc[0], cases["row"].iloc[0]
    verb = "is the same as" if result.table("against")["leak"].iloc[held] == "exact" else "resembles"
    return Words(text, [_example(result, held, verb, training)])


def _shown(result: Result, cases: pd.DataFrame) -> Shown:
    first = pd.concat([cases[:0], *KIND.first_cases(cases, KIND.queues[0])])
    clusters = [some for _, some in _shown_clusters(result)]
    return Shown(
        np.concatenate([first["row"], *(some.training for some in clusters)]).tolist(),
        np.concatenate([first["held_out"].to_numpy(np.int64), *(some.held_out for some in clusters)]).tolist(),
    )


def _evidence(result: Result, cases: pd.DataFrame, cards: SampleCards) -> list[Block]:
    shown = []
    for case in KIND.first_cases(cases, KIND.queues[0]):
        held, training = case["held_out"].iloc[0], case["row"].iloc[0]
        caption = "identical" if result.table("against")["leak"].iloc[held] == "exact" else "a near-copy"
        shown.append(Card([cards.item("held out", held, held_out=True), cards.item("training", training)], caption))
    clusters = [
        Card(
            [
                cards.item("held out", some.held_out[0], held_out=True),
                *(cards.item("training", row) for row in some.training),
            ],
            f"a cluster of {len(cluster.held_out):,} held-out and {len(cluster.training):,} training samples",
        )
        for cluster, some in _shown_clusters(result)
    ]
    about_clusters = [Text(_ABOUT_CLUSTERS, "Clusters on both sides of the split"), Groups(clusters)]
    return [Groups(shown, "The clearest leaks"), *(about_clusters if clusters else ())]


def _drop(choice: Choice, cases: pd.DataFrame, _: object) -> None:
    choice.drop(choice.among(cases["row"]), "leak", "leak")


def _caveat(result: Result) -> str:
    if (result[Leaks].clustered_share or 0) < _WORTH_SPLITTING:
        return ""
    return "--leaks drops only copies. Clusters still lie on both sides of the split: to mend that, split by group."


_ABOUT_CLUSTERS = (
    "The samples of a cluster are much nearer to each other than to any other (an estimate). Frames of one clip and "
    "visits of one patient look like that, and so do true sub-classes: the data cannot tell which these are. If new "
    "data will come from other clips or patients, split again so that each lies wholly on one side. No rule drops a "
    "sample for lying in a cluster. The column cluster in against.parquet and samples.parquet has them all."
)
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
            needs=("against", "neighbors"),
            extent=lambda _: 1,
            revision=2,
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
    cannot_tell=_cannot_tell,
    evidence=_evidence,
    shown=_shown,
    confirmed=_confirmed,
    queues=(Queue("leaks", "Leaks", _PROMPT, has_groups=True, shown=12),),
    rules=(Rule("leaks", _drop, "leaks", caveat=_caveat),),
    chapter="against",
    dropped_as="as a leak",
    option=("--against", "HELD_OUT"),
    lacking="Leaks into a test set: add --against TEST.",
)
