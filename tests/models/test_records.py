import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wiggleroom as wr
from wiggleroom.models.topic import TOPIC
from wiggleroom.results.entry import Entry
from wiggleroom.results.gates import parse_gates
from wiggleroom.results.probes import Probes
from wiggleroom.results.result import result_of
from wiggleroom.results.studies import Studies
from wiggleroom.topics import sections

RELEASED = Path(__file__).parents[1] / "compatibility"


@pytest.mark.parametrize(
    ("folder", "section"), [("format-1", Probes), ("format-1-full", Probes), ("format-1-full", Studies)]
)
def test_released_summaries_pass_through_the_records_unchanged(folder, section):
    released = json.loads((RELEASED / folder / "summary.json").read_text("utf-8"))[section.place]
    written = section.model_validate(released).as_json()
    assert json.dumps(written, sort_keys=True) == json.dumps(released, sort_keys=True)  # As text, 1 is not 1.0.


def test_a_stored_quick_attack_is_called_weaker_and_is_no_baseline(tmp_path):
    opened = wr.open_audit(shutil.copytree(RELEASED / "format-2", tmp_path / "r"))
    result = result_of(opened)
    twin = opened.summary["probe"]["models"]["twins-robust"]
    (attack,) = twin["attacks"]
    assert attack["attack"] == "quick" and "a weaker one" in str(list(TOPIC.chapters(result, None)))
    with pytest.raises(wr.InputError, match="no standard attack"):
        wr.probe(opened, {"m": len}, baseline="twins-robust", epsilon=(attack["norm"], attack["epsilon"]))
    attack |= {"masked": True, "masking": "its gradient is zero"}
    result.add("probe/twins-robust", Entry(summary={"probe": {"models": {"twins-robust": twin}}}))
    assert "cannot be trusted" in next(iter(TOPIC.verdict(result))).text


def edited(folder, model, attack, **fields):
    """A folder of format 2, in which a probe came out otherwise."""
    shutil.copytree(RELEASED / "format-2", folder)
    manifest = json.loads((folder / "wiggleroom.json").read_text("utf-8"))
    record = manifest["entries"][f"probe/{model}"]["summary"]["probe"]["models"][model]
    record["attacks"][0] |= attack
    record |= fields
    (folder / "wiggleroom.json").write_text(json.dumps(manifest))
    return folder


def passes(result, gate):
    return parse_gates(f"probe.models.twins-robust.{gate}", sections())[0].failure(result.summary) is None


@pytest.mark.parametrize("masked", [True, False])
def test_a_stored_quick_attack_through_masked_gradients_passes_no_gate_and_is_not_lost(masked, tmp_path):
    folder = edited(tmp_path / "r", "twins-robust", {"masked": masked})
    for _ in range(2):  # as it was released, and once it is saved again
        result = wr.open_audit(folder)
        assert passes(result, "attacks.0.accuracy>=0.1") == passes(result, "attacks.0.interval.0>=0.1") != masked
        assert passes(result, "accuracy>=0.1") and "at most 50% (21% to 79%)" in result._repr_html_()
        result.save(folder)


def test_a_stored_comparison_of_unequal_attacks_passes_no_gate(tmp_path):
    gain = {"difference": 0.25, "interval": [0.01, 0.4], "regressed": 0, "improved": 3}
    attack = {"norm": "linf", "epsilon": 8 / 255, "attack": "standard"}
    versus = {"baseline": "linear", "accuracy": gain, "attacks": [gain]}
    result = wr.open_audit(edited(tmp_path / "r", "twins-robust", attack, versus_baseline=versus))
    assert passes(result, "versus_baseline.accuracy.difference>=0")
    assert not passes(result, "versus_baseline.attacks.0.difference>=0")
    stored = result.summary["probe"]["models"]["twins-robust"]["versus_baseline"]["attacks"]
    assert stored == [{"at_most": gain | {"unequal": ["gradients", "exact"]}}]


def test_the_topics_load_nothing_heavy_and_the_public_names_no_torch():
    code = """import sys, wiggleroom.models.topic, wiggleroom.studies.topic
assert not {"torch", "sklearn", "matplotlib", "wiggleroom.models.attacks"} & set(sys.modules)
from wiggleroom.models import *
from wiggleroom.studies import *
assert "torch" not in sys.modules and callable(study) and callable(deepfool)"""
    subprocess.run([sys.executable, "-c", code], check=True)
