"""What the report says of probes."""

from __future__ import annotations

from collections.abc import Iterator

from wiggleroom.display.blocks import Block, Card, Cards, Chapter, Figures, Item, Strips, Table, Text
from wiggleroom.display.cards import chain_cards, first_and_folded
from wiggleroom.display.drawing import picture_address
from wiggleroom.display.wording import class_called, sample_called
from wiggleroom.report.model_statements import probe_grid, threat_words
from wiggleroom.results.probes import ProbeRecord, Probes
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary

_EXAMPLES_IN_VIEW = 3
_INTRODUCTION = (
    "An attack looks for a small change to each sample that the model labels wrongly. Each range is a 95% interval: "
    "what to expect on more samples of the same kind."
)
_PAPERS_MEASURES = (
    "DeepFool finds a short way to a model's decision boundary. A perfectly robust model's would point at the "
    "projection (cosine 1) and be half as long as r'. Latent depth is how many unnoticeable steps leave the "
    "label as it is."
)


def model_chapters(result: Result) -> Iterator[Chapter]:
    if Probes in result:
        yield _probes(result)


def _probes(result: Result) -> Chapter:
    models = result[Probes].models
    blocks: list[Block] = [
        Text(_INTRODUCTION),
        Figures(["models-accuracy"]),
        Table(probe_grid(models, result[DataSummary])),
    ]
    chains = []
    for name, model in models.items():
        examples = Cards(list(_examples(name, model, result)), f"Changes that fool {name}")
        blocks += first_and_folded(examples, _EXAMPLES_IN_VIEW)
        arrays = result.arrays(f"probe-{name}")
        chains += chain_cards(arrays, f"{name}, from {model.set} row {arrays.get('chain_row')}")
    if any(model.deepfool or (model.perception and model.perception.latent_depth) for model in models.values()):
        blocks += [Text(_PAPERS_MEASURES, "Distance to a wrong label"), Figures(["probe-"])]
    blocks.append(Strips(chains, "A verified chain, with the model's label at each step"))
    return Chapter("models", "Models", blocks)


def _examples(name: str, model: ProbeRecord, result: Result) -> Iterator[Card]:
    """The attacks take turns, so that each is in view."""
    data = result[DataSummary]
    samples = result.table("against" if model.set == "held-out" else "samples")
    arrays = result.arrays(f"probe-{name}")
    attacks = {f"attack_{number}_": attack for number, attack in enumerate(model.attacks or ())}
    turns = [(place, start) for start in attacks for place in range(len(arrays.get(f"{start}rows", ())))]
    for place, start in sorted(turns):
        own = {key.removeprefix(start): array[place] for key, array in arrays.items() if key.startswith(start)}
        label = class_called(str(own["labels"]), data)
        answer = class_called(str(own["answers"]), data)
        if "changes" in own:
            changes = [change for change in own["changes"].tolist() if change[0]]
            items = [
                Item("original", label, cells={name: before for name, before, _ in changes}),
                Item("taken for", answer, cells={name: after for name, _, after in changes}),
            ]
        else:
            items = [
                Item("original", label, image=picture_address(own["originals"])),
                Item("taken for", answer, image=picture_address(own["changed"])),
                Item("the change", detail="magnified", image=picture_address(own["differences"])),
            ]
        yield Card(items, f"{sample_called(samples, int(own['rows']))}, at {threat_words(attacks[start], data)}")
