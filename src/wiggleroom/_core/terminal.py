"""All that wiggleroom prints, and the commands that it offers. No name or text from the data can steer a terminal."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.text import Text

# Control codes, the marks that reverse the direction of writing, and the bytes of a file name that are not text.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_IS_WINDOWS = os.name == "nt"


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


def quoted(*words: str | os.PathLike[str]) -> str:
    """These words as the shell of this system reads them back."""
    quote = _for_windows if _IS_WINDOWS else _for_posix
    return " ".join(quote(os.fspath(word)) for word in words)


def command(*words: str | os.PathLike[str]) -> str:
    """`wiggleroom` and these words."""
    return quoted("wiggleroom", *words)


def nearby(path: str | os.PathLike[str]) -> str:
    """A path as one would type it: from the working folder, if it lies within that."""
    whole = Path(path).expanduser().absolute()
    if not whole.is_relative_to(Path.cwd()):
        return str(whole)
    short = str(whole.relative_to(Path.cwd()))
    return f"./{short}" if short.startswith(("-", "~")) else short


def _for_posix(word: str) -> str:
    """A control code cannot be printed, so it is spelt out in the way that bash and zsh read."""
    if not CONTROL.search(word):
        return shlex.quote(word)
    spelt = CONTROL.sub(
        lambda code: "".join(f"\\x{byte:02x}" for byte in os.fsencode(code[0])), re.sub(r"[\\']", r"\\\g<0>", word)
    )
    return f"$'{spelt}'"


def _for_windows(word: str) -> str:
    """`subprocess.list2cmdline` would leave bare the signs that cmd and PowerShell act on, as in accuracy>=0.9."""
    if re.fullmatch(r"[\w.:/\\=+~-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"'
