"""The report as one offline HTML file, and its figures on their own."""

from __future__ import annotations

import os
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from wiggleroom import __version__
from wiggleroom._core.errors import InputError
from wiggleroom._core.files import replacing
from wiggleroom.auditing.answers import answers
from wiggleroom.auditing.folder import REPORT
from wiggleroom.auditing.result import AuditResult
from wiggleroom.report.data_figures import data_figures
from wiggleroom.report.drawing import figure_address, styled
from wiggleroom.report.model_figures import model_figures
from wiggleroom.report.sections import headline, next_steps, sections


def figures(result: AuditResult) -> dict[str, Figure]:
    """The report's Matplotlib figures, by name."""
    with styled():
        return dict((*data_figures(result), *model_figures(result)))


def save_figures(result: AuditResult, folder: str | os.PathLike[str], file_format: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    with styled():
        for name, figure in figures(result).items():
            figure.savefig(Path(folder, f"{name}.{file_format}"), dpi=200)


def render(result: AuditResult) -> str:
    templates = Environment(
        loader=PackageLoader("wiggleroom.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with styled():
        drawn = {
            name: (figure.axes[0].get_title("left"), figure_address(figure)) for name, figure in figures(result).items()
        }
    about, *found = answers(result.summary)
    return templates.get_template("report.html.j2").render(
        name=result.summary["data"]["name"],
        about=about.text,
        tiles=headline(result.summary),
        next_steps=next_steps(result),
        answers=found,
        sections=list(sections(result)),
        figures=drawn,
        version=__version__,
    )


def write_report(result: AuditResult, path: str | os.PathLike[str]) -> Path:
    """Draw the report. It needs only the result, not the data."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the report a file name, such as {target / 'report.html'}.")
    folder = result._folder
    if folder is not None and target.resolve() == folder.path / REPORT:
        result._attach(target.name, render(result).encode())  # It becomes one of the folder's own files.
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as scratch:
        scratch.write_text(render(result), "utf-8")
    return target
