"""The report as one offline HTML file, and its figures on their own."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from wiggleroom._core.permissions import audience_of
from wiggleroom._core.shell import command
from wiggleroom._core.version import VERSION
from wiggleroom.report.chapters import chapters
from wiggleroom.report.charts import chart
from wiggleroom.report.data_figures import data_figures
from wiggleroom.report.drawing import styled
from wiggleroom.report.model_figures import model_figures
from wiggleroom.report.room_figures import room_figures
from wiggleroom.report.sharing import shareable, without_samples
from wiggleroom.report.statements import about_data
from wiggleroom.report.study_figures import study_figures
from wiggleroom.report.templates import template
from wiggleroom.report.verdict import verdict
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.store import source_paths


def all_figures(result: Result) -> dict[str, Figure]:
    with styled():
        return dict((*room_figures(result), *data_figures(result), *model_figures(result), *study_figures(result)))


def save_figures(result: Result, folder: Path, file_format: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    audience = audience_of(source_paths(result))
    with styled():
        for name, figure in all_figures(result).items():
            figure.savefig(folder / f"{name}.{file_format}", dpi=200)
            audience.admit(folder / f"{name}.{file_format}")


def render(result: Result, *, samples: bool = True) -> str:
    result = shareable(result, samples=samples)
    with styled():
        figures = [chart(name, figure) for name, figure in all_figures(result).items()]
    return template("report.html.j2").render(
        name=result[DataSummary].name,
        about=about_data(result),
        verdict=verdict(result, is_portable=True),
        chapters=[chapter if samples else without_samples(chapter) for chapter in chapters(result)],
        has_samples=samples,
        sharing=command("report", "./", "--no-samples", "--out", "to-share.html"),
        figures=figures,
        version=VERSION,
    )
