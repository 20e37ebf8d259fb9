"""Options and steps that the commands share."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from wiggleroom.auditing.answers import Answer
    from wiggleroom.auditing.result import AuditResult


def option(help: str, metavar: str | None = None, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def flag(name: str, help: str, panel: str | None = None) -> Any:
    return option(help, None, name, panel=panel)


Result = Annotated[str, typer.Argument(metavar="RESULT", help="The folder that an audit wrote.", show_default=False)]
AsJson = Annotated[bool, flag("--json", "Print only the summary, as JSON.")]
Quiet = Annotated[bool, flag("--quiet", "Print no progress, notes or summary in words.")]
Threads = Annotated[int | None, option("How many threads to use; by default one for each core.", "N")]
Moved = Annotated[str | None, option("Where the audited data is now, if it has moved.", "PATH", "--data")]
NoReport = Annotated[bool, flag("--no-report", "Leave out report.html.")]
Memory = Annotated[
    str | None, option("Working memory beyond the data, such as 2G; by default half of what is free.", "SIZE")
]
Require = Annotated[
    list[str] | None, option("Exit with 1 unless a summary key passes, as 'l2.min_distance>=1'. Repeatable.", "GATE")
]
Device = Annotated[str | None, option("The PyTorch device, such as cuda.", "NAME")]
Seed = Annotated[int, option("The seed of every random choice; by default 0.", "N")]


def opened(path: str, moved: str | None, threads: int | None, quiet: bool) -> AuditResult:
    from wiggleroom._core.progress import Progress
    from wiggleroom._core.runner import thread_count
    from wiggleroom.auditing.result import open_audit
    from wiggleroom.data.options import Options, Reading

    result = open_audit(path, data=moved)
    result._reading = Reading(Options(), Progress(quiet), thread_count(threads))
    if moved is not None:
        result._set("data")  # Check it now, even if this command would not need it.
    return result


@contextmanager
def changing(path: str, moved: str | None, threads: int | None, quiet: bool) -> Iterator[AuditResult]:
    """A result, as it is once we are its folder's only writer."""
    from wiggleroom.auditing.folder import Folder

    folder = Folder(path)
    if folder.manifest() is None:
        opened(path, moved, threads, quiet)  # This raises, before a lock would create the folder.
    with folder.locked():
        yield opened(path, moved, threads, quiet)


def draw(result: AuditResult) -> None:
    from wiggleroom.auditing.folder import REPORT
    from wiggleroom.report.page import render

    result._attach(REPORT, render(result).encode())


def show(summary: Any, lines: Iterable[Answer], closing: str, as_json: bool, quiet: bool) -> None:
    from wiggleroom.auditing.folder import to_json

    if as_json:
        print(to_json(summary), end="")
    elif not quiet:
        width = min(shutil.get_terminal_size().columns, 110)
        for topic, text, kind in lines:
            print(f"{topic} [{kind}]" if kind else topic)
            print(textwrap.fill(text, width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False))
        print(f"\n{closing}")


def location(result: AuditResult) -> str:
    from wiggleroom.auditing.folder import REPORT

    assert result._folder is not None
    folder = result._folder.path
    return f"Report: {folder / REPORT}" if REPORT in result._files else f"Result: {folder}"


def store(result: AuditResult, path: str, overwrite: bool, no_report: bool) -> None:
    """Save a changed result. Its earlier report is out of date, and is replaced or removed."""
    from wiggleroom.auditing.folder import REPORT

    result._files.pop(REPORT, None)
    result.save(path, overwrite=overwrite)
    if not no_report:
        draw(result)
