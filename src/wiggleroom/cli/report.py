"""`wiggleroom report`."""

from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.cli.declaring import AsJson, Moved, ResultFolder, with_flags
from wiggleroom.options.report import ReportOptions


@with_flags
def report(result: ResultFolder, options: ReportOptions, data: Moved = None, as_json: AsJson = False) -> None:
    """Draw the report again from a result folder."""
    from wiggleroom._core.files import check_writable
    from wiggleroom.api.reporting import write_report
    from wiggleroom.api.result import AuditResult
    from wiggleroom.api.saving import REPORT
    from wiggleroom.cli.results import changing, opened, show
    from wiggleroom.report.page import save_figures
    from wiggleroom.results.store import Store

    if options.format not in ("pdf", "svg", "png"):
        raise InputError(f"--format is pdf, svg or png, not {options.format!r}.")
    if options.figures is not None:
        check_writable(Path(options.figures), "the figures")
    store = Store(result)
    if options.out is None:
        with changing(store, data, options.threads, options.quiet) as audited:
            page = write_report(AuditResult(audited), store.path / REPORT)
    else:
        audited = opened(store, data, options.threads, options.quiet)
        page = write_report(AuditResult(audited), options.out)
    if options.figures is not None:
        save_figures(audited, Path(options.figures), options.format)
    show(audited.summary, [], f"Report: {page}", as_json, options.quiet)
