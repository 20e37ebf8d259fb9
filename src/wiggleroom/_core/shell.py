"""Commands that are ready to paste into the user's shell, in the working folder."""

from __future__ import annotations

import os
import shlex
import subprocess
from pathlib import Path


def quoted(*words: str | os.PathLike[str]) -> str:
    """These words as the shell of this system reads them back."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([os.fspath(word) for word in words])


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
