"""Findings beside their samples: as pictures for images, and as tables for other data."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from wiggleroom._core.types import Array
from wiggleroom.auditing.parts.hull import critical_points
from wiggleroom.auditing.parts.l2 import L2
from wiggleroom.auditing.parts.linf import Linf
from wiggleroom.auditing.parts.perception import Perception
from wiggleroom.report.blocks import Card, Item
from wiggleroom.report.drawing import picture_address, short
from wiggleroom.report.wording import number
from wiggleroom.results.previews import Previews
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary

_SEVERITIES = 5


class SampleCards:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._data = result[DataSummary]
        self.previews = Previews(result)

    def called(self, label: str) -> str:
        return short(self._data.called(label), 60)

    def item(self, role: str, row: int | None, *, held_out: bool = False) -> Item:
        if row is None or pd.isna(row):
            return Item(role, "none")
        sample = self._result.table("against" if held_out else "samples").iloc[row]
        preview = self.previews.of_row(row, held_out=held_out)
        detail = f"row {row}" if sample["id"] == str(row) else sample["id"]
        text = sample.get("shown", preview.text)
        if text:
            detail += f": {short(text, 300)}"
        image = None if preview.pixels is None else picture_address(preview.pixels)
        return Item(role, self.called(sample["label"]), detail, image)

    def hull(self, kind: str) -> list[Card]:
        points = critical_points(self._result, kind)
        pictures = self.previews.arrays.get(f"{kind}_projections")
        cards = []
        for place, pair in enumerate(self.previews.arrays.get(f"{kind}_pairs", ())):
            mixed, _ = points.weights(pair)
            image = None if pictures is None else picture_address(pictures[place])
            items = [
                self.item("sample", points.samples[pair]),
                Item("projection", self.called(points.hull_classes[pair]), f"a mix of {len(mixed)}", image),
                self.item("neighbour", points.neighbors[pair]),
            ]
            caption = f"r' = {number(points.distances[pair])}, r = {number(points.neighbor_distances[pair])}"
            cards.append(Card(items, caption))
        return cards

    def closest_pairs(self) -> list[Card]:
        pairs = []
        for section, norm in ((L2, "L2"), (Linf, "L∞")):
            if found := self._result.find(section):
                pairs.append((found.pair, f"{number(found.min_distance)} in {norm}"))
        if steps := self._result.find(Perception):
            pairs.append((steps.pair, f"{number(steps.conceptual_margin)} steps"))
        return [Card([self.item("sample", row) for row in pair], caption) for pair, caption in pairs]


def chain_cards(arrays: Mapping[str, Array], caption: str) -> list[Card]:
    if "chain" not in arrays:
        return []
    labels = arrays.get("chain_labels", [""] * len(arrays["chain"]))
    links = zip(arrays["chain_links"], labels, arrays["chain"], strict=True)
    items = [
        Item(f"step {link}", short(str(label), 40), image=picture_address(pixels)) for link, label, pixels in links
    ]
    return [Card(items, caption)]


def corruption_cards(examples: Array, names: list[str]) -> list[Card]:
    """`examples` holds one image, and then that image under each corruption at each severity."""
    original = Item("original", image=picture_address(examples[0]))
    cards = []
    for name, images in zip(names, examples[1:].reshape(-1, _SEVERITIES, *examples.shape[1:]), strict=True):
        items = [Item(f"severity {severity}", image=picture_address(image)) for severity, image in enumerate(images, 1)]
        cards.append(Card([original, *items], name.replace("_", " ")))
    return cards
