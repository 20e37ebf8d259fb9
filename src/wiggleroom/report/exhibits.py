"""Findings beside their evidence: as pictures for images, and as tables for other data."""

from __future__ import annotations

from typing import Any, NamedTuple

import pandas as pd

from wiggleroom._core.types import Array
from wiggleroom.auditing.answers import number
from wiggleroom.auditing.evidence import SHOWN_SUSPECTS, closest_leaks
from wiggleroom.auditing.result import AuditResult
from wiggleroom.report.drawing import picture_address, short


class Item(NamedTuple):
    role: str
    text: str
    detail: str = ""
    image: str | None = None


class Card(NamedTuple):
    items: list[Item]
    caption: str


class Exhibits:
    def __init__(self, result: AuditResult) -> None:
        self._result = result
        self._evidence = result._arrays["evidence"]
        self._pixels = dict(zip(self._evidence.get("rows", ()), self._evidence.get("pixels", ()), strict=True))

    def _item(self, role: str, row: Any, pixels: Array | None = None) -> Item:
        detail = f"row {row['index']}" if row["id"] == str(row["index"]) else row["id"]
        shown = f": {short(row['shown'], 300)}" if "shown" in row else ""
        return Item(role, short(row["label"], 60), detail + shown, None if pixels is None else picture_address(pixels))

    def sample(self, role: str, index: Any) -> Item:
        if pd.isna(index):
            return Item(role, "none")
        return self._item(role, self._result.samples.loc[index], self._pixels.get(index))

    def hull(self, kind: str) -> list[Card]:
        points = self._result.critical_points(kind)
        cards = []
        for place, n in enumerate(self._evidence[f"{kind}_pairs"]):
            pictures = self._evidence.get(f"{kind}_projections")
            image = None if pictures is None else picture_address(pictures[place])
            projection = Item(
                "projection", short(points.hull_classes[n], 60), f"a mix of {len(points.weights(n)[0])}", image
            )
            items = [
                self.sample("sample", points.samples[n]),
                projection,
                self.sample("neighbour", points.neighbors[n]),
            ]
            cards.append(Card(items, f"r' = {number(points.distances[n])}, r = {number(points.neighbor_distances[n])}"))
        return cards

    def closest_pairs(self) -> list[Card]:
        summary = self._result.summary
        return [
            Card([self.sample("sample", row) for row in summary[part]["pair"]], f"{number(summary[part][key])} {unit}")
            for part, key, unit in (
                ("l2", "min_distance", "in L2"),
                ("linf", "min_distance", "in L∞"),
                ("perception", "conceptual_margin", "steps"),
            )
            if part in summary
        ]

    def _listed(self, reason: str) -> list[Any]:
        suspects = self._result.suspects
        return [
            self._result.samples.loc[row] for row in suspects["index"][suspects["reason"] == reason][:SHOWN_SUSPECTS]
        ]

    def conflicts(self) -> list[Card]:
        groups: dict[int, Any] = {}
        for row in self._listed("conflicting duplicate"):
            groups.setdefault(row["duplicate_of"], row)
        return [
            Card([self.sample("sample", row["index"]), self.sample("its copy", row["l2_neighbor"])], "identical")
            for row in groups.values()
        ]

    def suspects(self) -> list[Card]:
        roles = (("labelled", "index"), ("nearest other", "l2_neighbor"), ("nearest own", "own_l2_neighbor"))
        return [
            Card(
                [self.sample(role, row[key]) for role, key in roles],
                f"score {row['label_score']:.3f}, suggests {short(row['suggested_label'], 60)}",
            )
            for row in self._listed("label score")
        ]

    def leaks(self) -> list[Card]:
        pictures = self._evidence.get("leaks")
        cards = []
        for place, (_, row) in enumerate(closest_leaks(self._result).iterrows()):
            items = [
                self._item("held out", row, None if pictures is None else pictures[place]),
                self.sample("training", row["twin"]),
            ]
            cards.append(Card(items, f"{number(row['distance'])} apart"))
        return cards


def chain(arrays: dict[str, Array], caption: str) -> list[Card]:
    if "chain" not in arrays:
        return []
    labels = arrays.get("chain_labels", [""] * len(arrays["chain"]))
    links = zip(arrays["chain_links"], labels, arrays["chain"], strict=True)
    return [
        Card(
            [Item(f"step {link}", short(str(label), 40), "", picture_address(pixels)) for link, label, pixels in links],
            caption,
        )
    ]


def corruptions(examples: Array, names: list[str]) -> list[Card]:
    original = Item("original", "", "", picture_address(examples[0]))
    return [
        Card(
            [original, *(Item(f"severity {n}", "", "", picture_address(examples[5 * row + n])) for n in range(1, 6))],
            name.replace("_", " "),
        )
        for row, name in enumerate(names)
    ]
