"""What a page tells its reader to do.

An `sh` block holds commands, and a `text` block straight after it what they print. A block whose introduction ends
in "as `NAME`:" is a file to save. A command that is meant to fail ends in a comment "exits with N".
"""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]

_BLOCK = re.compile(
    r"(?:as\s`(?P<file>[^`]+)`:\n\n)?^```(?P<language>\w+)\n(?P<body>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.M | re.S,
)


class File(NamedTuple):
    name: str
    content: str


class Commands(NamedTuple):
    lines: list[str]
    output: slice | None  # where the page shows what they print


def steps(text):
    for block in _BLOCK.finditer(text):
        if block["file"]:
            yield File(block["file"], block["body"])
        elif block["language"] == "sh":
            output = None if block["output"] is None else slice(*block.span("output"))
            yield Commands(block["body"].replace("\\\n", "").splitlines(), output)
