"""What the report says of probes and studies."""

from __future__ import annotations

from collections.abc import Iterator

from wiggleroom.report.blocks import Block, Chapter, Figures, Strips, Table, Text
from wiggleroom.report.cards import chain_cards, corruption_cards
from wiggleroom.report.model_statements import probe_grid, protocol_words, study_grid
from wiggleroom.results.result import Result
from wiggleroom.results.schema.probe import Probes
from wiggleroom.results.schema.study import Studies

_STUDY_TITLES = {
    "twins": "Robust and non-robust twins",
    "critical": "Training on critical points",
    "radius": "Training at each radius",
}
_ABOUT_STUDY = {
    "twins": "The twin is the robust model trained on with clean data. The first run's pair is also under Models.",
    "critical": "The added points carry the label of their own sample (own) or that of the hull (hull).",
    "radius": "per-class trains each class at its own least hull distance, and per-sample caps each radius at r'/2.",
}


def model_chapters(result: Result) -> Iterator[Chapter]:
    if Probes in result:
        yield _probes(result)
    for name, study in result.find(Studies) or ():
        if study is not None:
            yield _study(name, result)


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


def _study(name: str, result: Result) -> Chapter:
    studies = result[Studies]
    blocks: list[Block] = [
        Text(f"{_ABOUT_STUDY[name]} {protocol_words(name, studies)}"),
        Table(study_grid(name, studies)),
        Figures([f"study-{name}"]),
    ]
    examples = result.arrays(f"study-{name}").get("examples")
    if examples is not None and studies.critical is not None:
        corruptions = list(studies.critical.conditions["original"].corruptions)
        blocks.append(Strips(corruption_cards(examples, corruptions), "The corruptions"))
    return Chapter(f"study-{name}", _STUDY_TITLES[name], blocks)
