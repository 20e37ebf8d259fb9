"""What is said of probed models: the verdict, and what to type next."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from wiggleroom._core.errors import counted
from wiggleroom._core.terminal import command, nearby
from wiggleroom.display.blocks import Finding, NextStep, Verdict
from wiggleroom.display.wording import joined, rough_number, rough_percent, sample_called, shortened
from wiggleroom.engine.topic import Topic
from wiggleroom.models.evidence import change_words, model_chapters, model_figures, threat_words
from wiggleroom.options.commands import ProbeOptions, StudyOptions
from wiggleroom.options.declaring import flag_name, flags_of
from wiggleroom.results.probes import AttackedAccuracy, ProbeRecord, Probes
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary
from wiggleroom.robustness.verdict import proved_reach, who_beats

_NAMED_SAMPLES = 2


def model_findings(result: Result) -> Iterator[Finding]:
    """For the audit's verdict, which is short of room: the first model is in the text, and the others are points."""
    if probes := result.find(Probes):
        first, *others = (_judgement(name, model, result) for name, model in probes.models.items())
        yield from _warnings(probes.models)
        yield Finding("Models", first, ["models"], others, points_are_examples=False)


def probe_verdict(result: Result, names: Sequence[str], call: Sequence[str], *, is_gated: bool) -> Verdict:
    """The verdict of one call of `probe`. `call` is that call's words, to build the next command from."""
    models = {name: result[Probes].models[name] for name in names}
    first = models[names[0]]
    samples = counted(first.samples, "test sample" if first.set == "held-out" else "training sample")
    headline = f"{shortened(result[DataSummary].name)}: {samples}. Ranges are what to expect on more such samples."
    findings = [
        *_warnings(models),
        *(Finding("Model", _judgement(name, model, result), ["models"]) for name, model in models.items()),
        *(_against_baseline(name, model, result) for name, model in models.items() if model.versus_baseline),
    ]
    return Verdict(headline, findings, _next_step(models, result, call, is_gated))


def flag_words(options: ProbeOptions | StudyOptions) -> Iterator[str]:
    """The flags that give these options, where they are as they were typed."""
    usual = type(options)()
    for name, flag in flags_of(type(options)):
        value = getattr(options, name)
        if value != getattr(usual, name):
            for each in value if flag.kind == "repeated" else [value]:
                yield from [flag_name(name)] if flag.kind == "switch" else [flag_name(name), str(each)]


def _warnings(models: dict[str, ProbeRecord]) -> Iterator[Finding]:
    masked = {name: attack for name, model in models.items() for attack in model.attacks or () if attack.masked}
    if not masked:
        return
    sign = f": {next(iter(masked.values())).masking}" if len(masked) == 1 else ""
    if all(attack.attack == "standard" for attack in masked.values()):
        remedy = (
            "Other searches took over, and may miss weak spots. For a tight figure, remove what hides the gradients."
        )
    else:
        remedy = "An earlier release followed only the gradients, so its figures cannot be trusted. Probe again."
    text = f"The gradients of {joined(list(map(shortened, masked)))} mislead attacks{sign}. {remedy}"
    yield Finding("Warning", text, ["models"], tone="problem")


def _judgement(name: str, model: ProbeRecord, result: Result) -> str:
    """All that any verdict says of one model."""
    data = result[DataSummary]
    text = f"{shortened(name)} gets {rough_percent(model.accuracy)} right{_likely(model.accuracy_interval)}."
    kept = [f"{_kept(one)}{_likely(one.interval)} at {threat_words(one, data)}" for one in model.attacks or ()]
    if kept:
        text += f" Under attack it keeps {joined(kept)}."
    beaten = [who_beats(result, name, number) for number in range(len(model.attacks or ()))]
    if any(beaten):
        text += f" It can be beaten: {'; '.join(filter(None, beaten))}."
    return text


def _against_baseline(name: str, model: ProbeRecord, result: Result) -> Finding:
    """The worst comparison is in the text, and the others are its points."""
    versus = model.versus_baseline
    assert versus is not None
    changes = [("with no attack", versus.accuracy, "regressed")]
    for number, attack in enumerate(model.attacks or ()):
        changes.append(
            (f"at {threat_words(attack, result[DataSummary])}", versus.attacks[number], f"regressed_{number}")
        )
    (where, worst, column), *others = sorted(changes, key=lambda change: change[1].interval[1])
    text = f"{shortened(name)} against {shortened(versus.baseline)} {where}: {change_words(worst)}."
    if worst.regressed:
        text += f" It newly fails on {counted(worst.regressed, 'sample')}{_such_as(name, column, result)}."
    points = [f"{where}: {change_words(difference)}" for where, difference, _ in others]
    return Finding("Baseline", text, ["models"], points, "problem" if worst.interval[1] < 0 else "plain", False)


def _kept(attack: AttackedAccuracy) -> str:
    if attack.exact or not attack.accuracy:
        return rough_percent(attack.accuracy)
    return f"at most {rough_percent(attack.accuracy, math.ceil)}"


def _likely(interval: tuple[float, float] | None) -> str:
    if interval is None:
        return ""
    return f" ({rough_percent(interval[0], math.floor)} to {rough_percent(interval[1], math.ceil)})"


def _such_as(name: str, column: str, result: Result) -> str:
    table = result.table(f"probe-{name}")
    rows = table.loc[table[column].fillna(False), "index"].tolist()
    samples = result.table("against" if result[Probes].models[name].set == "held-out" else "samples")
    named = joined([sample_called(samples, row, with_text=False) for row in rows[:_NAMED_SAMPLES]])
    return f", such as {named}" if len(rows) > _NAMED_SAMPLES else f": {named}"


def _next_step(models: dict[str, ProbeRecord], result: Result, call: Sequence[str], is_gated: bool) -> NextStep | None:
    if result.folder is None:
        return None
    again = ["probe", nearby(result.folder), *call]
    name, model = list(models.items())[-1]
    if not model.attacks:
        proved = proved_reach(result)
        radius = rough_number(proved.radius, math.floor).replace(",", "") if proved else "0.1"
        return NextStep("see what it keeps under attack", command(*again, "--epsilon", f"l2:{radius}"))
    if is_gated:  # A gate made from a model that has just failed one would let it pass.
        return None
    least = math.floor(100 * (model.attacks[0].interval or (0, 1))[0]) / 100
    gate = f"probe.models.{name}.attacks.0.accuracy>={least:g}" if least else f"probe.models.{name}.attacks.0.masked<=0"
    return NextStep("have CI fail when a later model falls behind this one", command(*again, "--require", gate))


TOPIC = Topic(verdict=model_findings, chapters=lambda result, _: model_chapters(result), figures=model_figures)
