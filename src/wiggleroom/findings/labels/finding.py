"""Wrong labels: each sample's doubt, what is said of it, and suspects.csv."""

from __future__ import annotations

import hashlib
from typing import Annotated, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom._core.spreadsheet import to_csv
from wiggleroom._core.types import Json
from wiggleroom.engine.part import Audit, Columns, Output, Part
from wiggleroom.findings.copies.finding import conflicting_duplicates, copy_groups, in_conflict, indistinct
from wiggleroom.findings.labels.doubt import label_doubts
from wiggleroom.findings.labels.kernel_ridge import block_size
from wiggleroom.findings.labels.probabilities import Probabilities, read_probabilities
from wiggleroom.findings.neighbors import neighbor_lists
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary, Section
from wiggleroom.results.store import View

T = TypeVar("T")

SUSPECT = 0.5  # Above this score a sample is nearer to another class's hull than to its own.
SHOWN_SUSPECTS = 24
_LEAST_LISTED = 100
_COLUMNS = (
    *("index", "id", "label", "suggested_label", "label_score", "rank_in_class", "reason", "neighbor_id", "shown"),
    *("doubt", "likely_label"),
)
_NAME_COLUMNS = {"label": "label_name", "suggested_label": "suggested_name", "likely_label": "likely_name"}
_WITH_PROBABILITIES = 1 << 32


class Suspect(NamedTuple):
    """Rows to show side by side."""

    row: int
    other: int | None  # a near sample of the label that is likely instead, or else of any other
    own: int | None  # the nearest with the same label


def has_doubt(samples: pd.DataFrame) -> bool:
    """A result of format 1 has none, nor has one of only a few samples."""
    return "doubt" in samples and bool(samples["doubt"].notna().any())


def ranked(samples: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """The scored samples, most suspect first. By default they go by doubt, and its ties by label score."""
    keys = ["doubt", "label_score"] if by != "label_score" and has_doubt(samples) else ["label_score"]
    return samples[samples[keys[0]].notna()].sort_values(keys, ascending=False, kind="stable")


def shown_suspects(samples: pd.DataFrame, result: Result) -> list[Suspect]:
    lists = result.arrays("neighbors").get("row")
    used = np.flatnonzero(samples["status"] == "used")
    shown = []
    for _, sample in ranked(samples[~in_conflict(samples)]).head(SHOWN_SUSPECTS).iterrows():
        near = () if lists is None else lists[np.searchsorted(used, sample["index"])].tolist()
        likely = _or_none(sample.get("likely_label"))
        other = next((row for row in near if row >= 0 and samples["label"].iloc[row] == likely), sample["l2_neighbor"])
        shown.append(Suspect(sample["index"], _or_none(other), _or_none(sample["own_l2_neighbor"])))
    return shown


def suspects(result: Result) -> pd.DataFrame:
    samples = result.samples
    scored = ranked(samples[~in_conflict(samples)])
    scored = scored.assign(rank_in_class=scored.groupby("label").cumcount() + 1, reason="label score")
    is_high = (scored["label_score"] > SUSPECT) | (scored.get("doubt", 0) > SUSPECT)
    is_listed = is_high | (np.arange(len(scored)) < _LEAST_LISTED) | (scored["rank_in_class"] == 1)
    conflicts = conflicting_duplicates(samples).assign(reason="conflicting duplicate")
    table = pd.concat([conflicts, scored[is_listed]], ignore_index=True).astype({"rank_in_class": "Int64"})
    table["neighbor_id"] = samples["id"].reindex(table["l2_neighbor"]).to_numpy()
    table = table[[column for column in _COLUMNS if column in table]]
    names = result[DataSummary].class_names
    if names is None:
        return table
    return table.assign(**{name: table[label].map(names) for label, name in _NAME_COLUMNS.items() if label in table})


def _or_none(cell: T) -> T | None:
    return None if cell is pd.NA else cell


def _suspects_csv(result: Result) -> str | None:
    return to_csv(suspects(result)) if "labels" in result.entries else None


VIEWS: dict[str, View] = {"suspects.csv": _suspects_csv}


class LabelErrors(Section):
    place = "labels"
    estimated_errors: Annotated[int | None, "How many labels are probably wrong: the sum of doubt."] = None


def _probabilities(audit: Audit) -> Probabilities | None:
    given = audit.settings.probabilities
    return None if given is None else audit.shared("probabilities", lambda: read_probabilities(given, audit.data))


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
    samples = audit.result.samples.assign(doubt=columns.frame["doubt"], likely_label=columns.frame["likely_label"])
    rows = [row for suspect in shown_suspects(samples, audit.result) for row in suspect if row is not None]
    return Output(sections=[record], columns=columns, shown_rows=rows)


def _settings(audit: Audit) -> Json:
    """A call with no --probabilities keeps a result that had them."""
    given = _probabilities(audit)
    return {} if given is None else {"probabilities": hashlib.sha256(given.values.tobytes()).hexdigest()[:12]}


def _extent(audit: Audit) -> int:
    """More memory allows larger blocks, which give better evidence."""
    has_probabilities = audit.settings.probabilities is not None
    return block_size(len(audit.data), audit.runner.memory) + _WITH_PROBABILITIES * has_probabilities


def _warnings(audit: Audit) -> list[str]:
    given = _probabilities(audit)
    return [] if given is None else given.notes


PART = Part(
    name="doubt",
    compute=_compute,
    sections=(LabelErrors,),
    columns={"doubt": "float64", "likely_label": "string"},
    selectable=False,
    joins=lambda audit: "labels" in audit.planned,
    needs=("labels", "neighbors", "copies"),
    settings=_settings,
    views=VIEWS,
    extent=_extent,
    revision=1,
    warnings=_warnings,
)
