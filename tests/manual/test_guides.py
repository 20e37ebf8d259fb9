"""The README and the guides, followed as they are written, on small samples."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.embedding.test_default_models import reference as needs_model
from tests.manual.pages import GUIDES, README, ROOT, Commands, steps
from tests.manual.reader import Reader
from wiggleroom.embedding.choosing import IMAGE_MODEL, TEXT_MODEL

QUICK_FLOOR = ("wiggleroom audit ", "wiggleroom audit --softness 1 --floor-samples 10 ")
NO_REPORT = ("wiggleroom audit ", "wiggleroom audit --no-report ")  # The README's test draws one.
QUICK_PROBE = ("wiggleroom probe ", "wiggleroom probe --no-report --draws 2 ")


def follow(reader, page, *smaller):
    """Each pair in `smaller` is a text of the page and what stands for it in the small sample.

    Gives what the last commands printed.
    """
    text = (ROOT / page).read_text("utf-8")
    for written, small in smaller:
        assert written in text
        text = text.replace(written, small)
    for step, printed in reader.follow(text):
        assert printed or not step.output, step.lines
    return printed


def test_every_guide_is_followed_and_shows_output():
    assert all(f"test_{page.stem}" in globals() for page in GUIDES)
    for page in [README, *GUIDES]:
        shown = [step.output for step in steps(page.read_text("utf-8")) if isinstance(step, Commands) and step.output]
        assert shown and all(place.stop > place.start for place in shown), "run python -m tests.manual.transcripts"


def test_readme(command):
    follow(Reader(command), README, ("audit digits", "audit digits --exclude 100-1796"), QUICK_FLOOR)
    assert Path("digits-audit/report.html").exists()


def test_the_opening_of_the_python_reference(command):
    text = (ROOT / "docs/reference/python.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", text, re.S)[1]
    names = {}
    exec(example.replace('"digits",', '"digits", exclude="100-1796",'), names)
    assert len(names["rows"]) == 95 and Path("report.html").exists()


def test_photos(command, real_data):
    needs_model(IMAGE_MODEL)
    smaller = [("--size 112", "--size 28"), ("02[38]?", "0231"), ("ship/horse-0076", "frog/frog-0000")]
    follow(Reader(command, real_data, rows=100), "docs/guides/photos.md", QUICK_FLOOR, NO_REPORT, *smaller)
    assert Path("photos-cleaned/train/horse/frog-0000.jpg").exists()


def test_text(command, real_data):
    needs_model(TEXT_MODEL)
    follow(Reader(command, real_data, rows=200), "docs/guides/text.md", NO_REPORT)
    junk = pd.read_csv("questions.csv")["text"][93]
    assert junk not in set(pd.read_csv("questions-cleaned.csv")["text"])


def test_table(command):
    smaller = [
        ("RandomForestClassifier(30", "RandomForestClassifier(2"),
        ("--baseline linear", "--baseline linear --samples 8"),
    ]
    follow(Reader(command), "docs/guides/table.md", QUICK_FLOOR, NO_REPORT, QUICK_PROBE, *smaller)
    assert "regressed_1" in pd.read_parquet("train-audit/probe-forest.parquet")


def test_ci(command, fashion):
    """A folder named fashion-mnist comes before the data set of that name."""
    pytest.importorskip("torch")
    Path(fashion).mkdir()
    for source in Path("/usr/share/datasets", fashion).glob("*.gz"):
        Path(fashion, source.stem).write_bytes(_first_of_idx(source, 301 if "train" in source.name else 10))
    smaller = [("6000-59999", "300"), ("accuracy>=0.7", "accuracy>=0.2"), ("interval.1>=0'", "interval.1>=1'")]
    refusal = follow(Reader(command), "docs/guides/ci.md", QUICK_FLOOR, NO_REPORT, QUICK_PROBE, *smaller)
    assert "interval.1>=1 failed" in refusal and "--require" not in refusal
    assert wr.open_audit("checked").summary["probe"]["models"]["new"]["versus_baseline"]["baseline"] == "released"


def _first_of_idx(path, count):
    with gzip.open(path) as file:
        magic = file.read(4)
        shape = np.frombuffer(file.read(4 * magic[3]), ">i4").copy()
        shape[0] = count
        return magic + shape.tobytes() + file.read(shape.prod())
