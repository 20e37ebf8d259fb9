import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wiggleroom as wr
from wiggleroom.models.topic import TOPIC
from wiggleroom.results.entry import Entry
from wiggleroom.results.probes import Probes
from wiggleroom.results.result import result_of
from wiggleroom.results.studies import Studies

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


def test_the_topics_load_nothing_heavy_and_the_public_names_no_torch():
    code = """import sys, wiggleroom.models.topic, wiggleroom.studies.topic
assert not {"torch", "sklearn", "matplotlib", "wiggleroom.models.attacks"} & set(sys.modules)
from wiggleroom.models import *
from wiggleroom.studies import *
assert "torch" not in sys.modules and callable(study) and callable(deepfool)"""
    subprocess.run([sys.executable, "-c", code], check=True)
