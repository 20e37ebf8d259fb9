"""Commands that are ready to paste into the user's shell, in the working folder."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from wiggleroom._core.terminal import CONTROL

_IS_WINDOWS = os.name == "nt"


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
