"""The clock is simulated, and the machine's rates are given."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.cases import blobs
from wiggleroom._core import progress
from wiggleroom.auditing import estimate, forecast, pipeline, rates


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    for module in (progress, forecast):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def figures(capsys):
    found = re.findall(r"xpect roughly ([\d.]+) (s|min|h)", capsys.readouterr().err)
    return [float(number) * {"s": 1, "min": 60, "h": 3600}[unit] for number, unit in found]


def simulate(clock, capsys, expected, blocks):
    """Each figure that is printed, with the time at which it is."""
    bars = progress.Progress()
    told = forecast.Forecast(bars)
    told.expect(expected)
    said = []
    for stage, seconds in blocks.items():
        told.begin(stage)
        said += [(figure, clock.now) for figure in figures(capsys)]
        with bars.bar(stage, len(seconds)) as advance:
            for block in seconds:
                clock.now += block
                advance(1)
                said += [(figure, clock.now) for figure in figures(capsys)]
    return said


def test_a_right_figure_is_said_once_and_a_short_one_never(clock, capsys):
    assert simulate(clock, capsys, {"a": 40, "b": 20}, {"a": [1] * 40, "b": [1] * 20}) == [(60, 0)]
    assert simulate(clock, capsys, {"a": 4, "b": 6}, {"a": [1] * 4, "b": [1] * 6}) == []


@pytest.mark.parametrize("factor", [0.2, 4, 16])
@pytest.mark.parametrize("whole", [10, 600])
def test_the_first_blocks_correct_a_wrong_figure(factor, whole, clock, capsys):
    real = whole * factor
    blocks = {"a": [real / 200] * 120, "b": [real / 200] * 80}
    said = simulate(clock, capsys, {"a": 0.6 * whole, "b": 0.4 * whole}, blocks)
    early = [(figure, then) for figure, then in said if then < real / 10]
    assert len(said) <= 4 and bool(early) == (max(real, whole) > 15)
    for figure, then in early[-1:]:
        assert 0.5 < figure / (real - then) < 2


def test_slow_first_blocks_of_a_short_part_do_not_set_the_pace_of_the_others(clock, capsys):
    blocks = {"a": [0.5] * 6 + [0.05] * 44, "b": [1] * 30}
    said = simulate(clock, capsys, {"a": 4, "b": 30}, blocks)
    assert said and all(0.5 < figure / (clock.now - then) < 2 for figure, then in said)


def test_compiling_and_resumed_blocks_do_not_set_the_pace(clock):
    for start in ([60], [0.001] * 500):
        pace = progress.Pace(len(start) + 100)
        for block in (*start, *[1] * 10):
            clock.now += block
            left = pace.advance(1)
        assert left == pytest.approx(90)


def expected_seconds(monkeypatch, x, y, **options):
    """By part, without measuring anything."""
    found = {}

    def stop(audit, pending, _):
        found.update({name: cost.seconds for name, cost in estimate.expected_costs(audit, pending).items()})
        raise InterruptedError

    monkeypatch.setattr(pipeline, "announce", stop)
    with pytest.raises(InterruptedError):
        wr.audit(x, y, **options)
    return found


def test_the_figures_follow_the_work_that_is_asked_for(monkeypatch):
    x, y = blobs(3000, 40)
    plain = expected_seconds(monkeypatch, x, y)
    assert all(plain[name] > 0 for name in ("l2", "linf", "neighbors", "outliers", "doubt", "ceiling", "floor"))
    assert plain["without_conflicts"] == plain["radii"] == 0
    x[1] = x[0]
    more = expected_seconds(monkeypatch, x, y, epsilon="l2:1")
    assert more["without_conflicts"] > plain["linf"] and more["radii"] > 0


def test_the_figures_follow_the_machine(monkeypatch):
    def on_a_machine(slowness):
        monkeypatch.setattr(rates, "_per_multiply_add", lambda: slowness * 1e-10)
        monkeypatch.setattr(rates, "_per_step", lambda: slowness * 1e-9)
        return sum(expected_seconds(monkeypatch, *blobs(3000, 40), only="hull,ceiling").values())

    assert on_a_machine(3) == pytest.approx(3 * on_a_machine(1))


def test_the_figure_covers_the_embedding(clock, capsys):
    def slow_encoder(texts):
        clock.now += len(texts)
        return np.array([[int(text.split()[-1]), 9.0] for text in texts])

    frame = pd.DataFrame({"text": [f"this is text {100 + row}" for row in range(640)], "label": np.arange(640) % 2})
    wr.audit(frame, embed=slow_encoder, only="linf")
    assert figures(capsys)[0] == pytest.approx(640 - 2 * 64, rel=0.1)
