"""All that wiggleroom prints leaves through here, so that no name or text from the data can steer a terminal."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.text import Text

# Control codes, the marks that reverse the direction of writing, and the bytes of a file name that are not text.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, lines: bool = False) -> str:
    """With control codes spelt out, as in \\x1b. Tabs become spaces, as do line breaks unless `lines` keeps them."""

    def spelt(found: re.Match[str]) -> str:
        if lines and found[0] == "\n":
            return "\n"
        return " " if found[0].isspace() else ascii(found[0])[1:-1]

    return CONTROL.sub(spelt, text)


def say(text: str) -> None:
    """A note, a warning or an error, on standard error."""
    print(printable(text, lines=True), file=sys.stderr, flush=True)


def answer(text: str) -> None:
    """What a command was asked for, on standard output."""
    print(printable(text, lines=True), flush=True)


def answer_in_colour(lines: Iterable[Text]) -> None:
    from rich.console import Console

    console = Console(soft_wrap=True, force_jupyter=False)
    for line in lines:
        line.plain = printable(line.plain)
        console.print(line)
