"""The verdict on probed models."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from wiggleroom._core.errors import counted
from wiggleroom.report.commands import command, nearby
from wiggleroom.report.findings import Finding, NextStep, Verdict
from wiggleroom.report.model_statements import masking_remedy, threat_words
from wiggleroom.report.room_statements import proved_at, proved_reach
from wiggleroom.report.wording import joined, rough_number, rough_percent, sample_called, shortened
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.schema.probe import AttackedAccuracy, Difference, ProbeRecord, Probes

_NAMED_SAMPLES = 3


def model_findings(result: Result) -> Iterator[Finding]:
    """One short finding for all the models. The first is in its text, and the others are its points."""
    probes = result.find(Probes)
    lines = [_one_line(name, model, result) for name, model in probes.models.items()] if probes else []
    if lines:
        yield Finding("Models", f"{lines[0]}.", ["models"], lines[1:], points_are_examples=False)


def probe_verdict(result: Result, names: Sequence[str], headline: str, call: Sequence[str] = ()) -> Verdict:
    """The verdict of one call of `probe`. `call` is that call's words, to build the next command from."""
    models = {name: result[Probes].models[name] for name in names}
    findings = [finding for name, model in models.items() for finding in _about(name, model, result)]
    return Verdict(headline, findings, _next_step(models, result, call))


def _one_line(name: str, model: ProbeRecord, result: Result) -> str:
    line = f"{shortened(name)} gets {rough_percent(model.accuracy)} right"
    for attack in model.attacks or ():
        line += f", {_kept(attack)} at {threat_words(attack, result[DataSummary])}"
    return line + (" (its gradients mislead attacks)" if any(one.masked for one in model.attacks or ()) else "")


def _about(name: str, model: ProbeRecord, result: Result) -> Iterator[Finding]:
    attacks = model.attacks or ()
    samples = counted(model.samples, "test sample" if model.set == "held-out" else "training sample")
    text = (
        f"{shortened(name)} gets {rough_percent(model.accuracy)} of {samples} right{_likely(model.accuracy_interval)}."
    )
    points = [_under_attack(attack, model, result) for attack in attacks]
    yield Finding("Model", text + (" Under attack:" if points else ""), ["models"], points, points_are_examples=False)
    if masked := next((attack for attack in attacks if attack.masked), None):
        text = f"The gradients of {shortened(name)} mislead attacks: {masked.masking}. {masking_remedy(masked)}"
        yield Finding("Warning", text, ["models"], tone="problem")
    if versus := model.versus_baseline:
        changes = [f"with no attack: {_change(versus.accuracy)}{_regressed(name, model, result)}"]
        for attack, difference in zip(attacks, versus.attacks, strict=True):
            changes.append(f"at {threat_words(attack, result[DataSummary])}: {_change(difference)}")
        is_worse = any(difference.interval[1] < 0 for difference in (versus.accuracy, *versus.attacks))
        text = f"{shortened(name)} against {shortened(versus.baseline)}, on the same samples:"
        yield Finding("Baseline", text, ["models"], changes, "problem" if is_worse else "plain", False)


def _under_attack(attack: AttackedAccuracy, model: ProbeRecord, result: Result) -> str:
    text = f"at {threat_words(attack, result[DataSummary])} it keeps {_kept(attack)}{_likely(attack.interval)}"
    proved = proved_at(result, model.set, attack.norm, attack.epsilon)
    if proved is not None and attack.accuracy < proved.interval[0]:
        text += f"; {rough_percent(proved.share, math.floor)} is within reach, so the model is the limit"
    return text


def _kept(attack: AttackedAccuracy) -> str:
    if attack.exact or not attack.accuracy:
        return rough_percent(attack.accuracy)
    return f"at most {rough_percent(attack.accuracy, math.ceil)}"


def _likely(interval: tuple[float, float] | None) -> str:
    if interval is None:
        return ""
    return (
        f" ({rough_percent(interval[0], math.floor)} to {rough_percent(interval[1], math.ceil)} on more such samples)"
    )


def _change(difference: Difference) -> str:
    low, high = difference.interval
    if not difference.regressed and not difference.improved:
        return "the same samples are right"
    judged = "worse" if high < 0 else "better" if low > 0 else "too close to call"
    points = f"{100 * difference.difference:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"
    return f"{judged}, {points}; {counted(difference.regressed, 'sample')} newly wrong"


def _regressed(name: str, model: ProbeRecord, result: Result) -> str:
    table = result.table(f"probe-{name}")
    rows = table.loc[table["regressed"].fillna(False), "index"].tolist()[:_NAMED_SAMPLES]
    samples = result.table("against" if model.set == "held-out" else "samples")
    return f", such as {joined([sample_called(samples, row, with_text=False) for row in rows])}" if rows else ""


def _next_step(models: dict[str, ProbeRecord], result: Result, call: Sequence[str]) -> NextStep | None:
    if result.folder is None:
        return None
    again = ["probe", nearby(result.folder), *call]
    name, model = list(models.items())[-1]
    attacks = [attack for one in models.values() for attack in one.attacks or ()]
    if model.attacks is None or any(attack.masked and attack.attack == "quick" for attack in attacks):
        return NextStep("run the full attack", command(*again, "--attack", "standard"))
    if not attacks:
        proved = proved_reach(result)
        radius = rough_number(proved.radius, math.floor).replace(",", "") if proved else "0.1"
        return NextStep("see what it keeps under attack", command(*again, "--epsilon", f"l2:{radius}"))
    least = math.floor(100 * (model.attacks[0].interval or (0, 1))[0]) / 100
    gate = f"probe.models.{name}.attacks.0.accuracy>={least:g}" if least else f"probe.models.{name}.attacks.0.masked<=0"
    return NextStep("have CI fail when a later model falls behind this one", command(*again, "--require", gate))
