"""`wiggleroom.write_report` and `wiggleroom.figures`."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from wiggleroom._core.errors import InputError
from wiggleroom._core.files import check_writable, replacing
from wiggleroom.api.result import AuditResult
from wiggleroom.api.saving import REPORT, save
from wiggleroom.options.shared import PathLike
from wiggleroom.report.page import all_figures, render
from wiggleroom.results.result import result_of
from wiggleroom.results.store import Store, source_paths


def figures(result: AuditResult) -> dict[str, Figure]:
    """The report's Matplotlib figures, by name."""
    return all_figures(result_of(result))


def write_report(result: AuditResult, path: PathLike, *, samples: bool = True) -> Path:
    """Draw the report. It needs only the result, not the data.

    With `samples=False` it shows no image, text, cell, id or file name of a sample, and none of the notes.
    As report.html in the result's own folder it must show what that holds, so the result is saved first.
    """
    plain = result_of(result)
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the report a file name, such as {target / REPORT}.")
    check_writable(target.parent, "the report")
    if plain.folder is not None and target.resolve() == plain.folder / REPORT:
        store = Store(plain.folder)
        with store.locked():
            save(plain, store, report=False)
            store.attach(REPORT, render(plain, samples=samples))
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target, source_paths(plain)) as scratch:
        scratch.write_text(render(plain, samples=samples), "utf-8")
    return target
