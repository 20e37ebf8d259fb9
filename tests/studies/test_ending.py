import re
import shlex

import numpy as np
import pytest

import wiggleroom as wr
from wiggleroom.results.entry import Entry
from wiggleroom.results.result import result_of
from wiggleroom.studies import study
from wiggleroom.studies.topic import findings_of_study

pytest.importorskip("torch")


@pytest.fixture
def result(digits):
    x, y = digits[0][:60].copy(), digits[1][:60].copy()
    x[0], y[0] = (x[10] + x[20] + x[30]) / 3 * 0.99, 7  # Next to the hull of the zeros.
    return wr.audit(x, y, against=(digits[0][200:210], digits[1][200:210]), only="hull")


def test_the_next_command_asks_for_runs_and_then_for_the_models(result, command, tmp_path):
    result.save(tmp_path / "my result")

    def next_after(typed):
        status, said, _ = command(*shlex.split(typed), "--no-report")
        assert status == 0 and len(said.splitlines()) <= 30 and not re.search(r"R\*|r'|ε|hull", said)
        return said.splitlines()[-1].removeprefix("  wiggleroom ")

    start, end = "study radius 'my result' --epochs 1", "--width 1 --attack-steps 1 --epsilon l2:0"
    assert next_after(f"{start} --runs 1 {end}") == f"{start} {end}"
    assert next_after(f"{start} --runs 2 {end}") == f"{start} --runs 2 {end} --keep-models"


def test_a_difference_is_called_only_if_its_interval_leaves_out_zero(result):
    summary = study("critical", result, epochs=1, runs=1, width=1, attack_samples=1).summary["study"]
    for interval, words, is_advised in [
        ((-0.03, -0.01), "2.0 points worse (1.0 to 3.0)", True),
        ((0.01, 0.03), "2.0 points better (1.0 to 3.0)", False),
        ((-0.05, 0.01), "too close to call (5.0 points worse to 1.0 better)", False),
    ]:
        for condition in list(summary["critical"]["conditions"].values())[1:]:
            condition["test_accuracy"]["minus"]["original"] = {"mean": np.mean(interval), "interval": interval}
        result_of(result).add("study/critical", Entry(summary={"study": summary}))
        found = findings_of_study("critical", result_of(result))
        assert found[0].points[0].endswith(f"given the image's label, it is {words}.")
        assert ("Advice" in [finding.topic for finding in found]) == is_advised
