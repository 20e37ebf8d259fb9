"""`wiggleroom report`."""

from typing import Annotated

from wiggleroom._core.errors import InputError
from wiggleroom.cli import common
from wiggleroom.cli.common import AsJson, Moved, Quiet, Result, Threads, option


def report(
    result: Result,
    out: Annotated[str | None, option("Write the page here, and leave the result folder as it is.", "FILE")] = None,
    figures: Annotated[str | None, option("Also write each figure into this folder.", "DIR")] = None,
    file_format: Annotated[str, option("Of the figures: pdf (the default), svg or png.", "TYPE", "--format")] = "pdf",
    data: Moved = None,
    threads: Threads = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Draw the report again from a result folder."""
    from wiggleroom.report.page import save_figures, write_report

    if file_format not in ("pdf", "svg", "png"):
        raise InputError(f"--format is pdf, svg or png, not {file_format!r}.")
    if out is None:
        with common.changing(result, data, threads, quiet) as audited:
            common.draw(audited)
    else:
        write_report(audited := common.opened(result, data, threads, quiet), out)
    if figures is not None:
        save_figures(audited, figures, file_format)
    common.show(audited.summary, [], f"Report: {out}" if out else common.location(audited), as_json, quiet)
