"""Progress bars and notes, on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

_LOG_INTERVAL = 15.0


class Progress:
    """Draws bars on a terminal or in a notebook, and writes an occasional line to a log."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def bar(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """Yields the function that advances the bar."""
        console = Console(stderr=True)
        if self.quiet or not (console.is_terminal or console.is_jupyter):
            yield self._logger(title, total)
            return
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
        )
        with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
            task = display.add_task(title, total=total)
            yield lambda amount: display.advance(task, amount)

    def _logger(self, title: str, total: float) -> Callable[[float], None]:
        start = last = time.monotonic()
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal done, last
            done += amount
            now = time.monotonic()
            if now - last > _LOG_INTERVAL and 0 < done < total:
                last = now
                self.say(f"{title}: {done / total:.0%}, {duration((now - start) * (total / done - 1))} left")

        return advance


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
