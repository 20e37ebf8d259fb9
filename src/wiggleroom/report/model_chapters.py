"""What the report says of probes."""

from __future__ import annotations

from collections.abc import Iterator

from wiggleroom.report.blocks import Block, Chapter, Figures, Strips, Table, Text
from wiggleroom.report.cards import chain_cards
from wiggleroom.report.model_statements import probe_grid
from wiggleroom.results.result import Result
from wiggleroom.results.schema.probe import Probes


def model_chapters(result: Result) -> Iterator[Chapter]:
    if Probes in result:
        yield _probes(result)


def _probes(result: Result) -> Chapter:
    models = result[Probes].models
    words = (
        "DeepFool finds a short way to a model's decision boundary. A perfectly robust model's would point at the "
        "projection (cosine 1) and be half as long as r'. Latent depth is how many unnoticeable steps leave the "
        "label as it is."
    )
    chains = []
    for name, model in models.items():
        arrays = result.arrays(f"probe-{name}")
        chains += chain_cards(arrays, f"{name}, from {model.set} row {arrays.get('chain_row')}")
    blocks: list[Block] = [
        Table(probe_grid(models)),
        Text(words),
        Figures(["probe-"]),
        Strips(chains, "A verified chain, with the model's label at each step"),
    ]
    return Chapter("models", "Models", blocks)
