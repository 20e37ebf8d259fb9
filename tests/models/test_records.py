import json
import subprocess
import sys
from pathlib import Path

import pytest

from wiggleroom.results.probes import Probes
from wiggleroom.results.studies import Studies

RELEASED = Path(__file__).parents[1] / "compatibility"


@pytest.mark.parametrize(
    ("folder", "section"), [("format-1", Probes), ("format-1-full", Probes), ("format-1-full", Studies)]
)
def test_released_summaries_pass_through_the_records_unchanged(folder, section):
    released = json.loads((RELEASED / folder / "summary.json").read_text("utf-8"))[section.place]
    written = section.model_validate(released).as_json()
    assert json.dumps(written, sort_keys=True) == json.dumps(released, sort_keys=True)  # As text, 1 is not 1.0.


def test_importing_the_packages_does_not_import_torch():
    code = "import sys, wiggleroom.models, wiggleroom.studies; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
