"""`wiggleroom report`."""

from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.cli.declaring import AsJson, Details, Moved, ResultFolder, with_flags
from wiggleroom.options.report import ReportOptions


@with_flags
def report(
    result: ResultFolder, options: ReportOptions, data: Moved = None, details: Details = False, as_json: AsJson = False
) -> None:
    """Give a result's verdict again, and draw its report.

    Examples:
      wiggleroom report photos-audit --details
      wiggleroom report photos-audit --no-samples --out to-share.html
      wiggleroom report photos-audit --figures plots --format svg
    """
    from wiggleroom._core.files import check_writable
    from wiggleroom._core.shell import nearby
    from wiggleroom.api.reporting import write_report
    from wiggleroom.api.result import AuditResult
    from wiggleroom.api.saving import REPORT
    from wiggleroom.cli.ending import end
    from wiggleroom.cli.results import changing, opened
    from wiggleroom.report import statements
    from wiggleroom.report.page import save_figures
    from wiggleroom.report.verdict import verdict
    from wiggleroom.results.store import Store

    if options.format not in ("pdf", "svg", "png"):
        raise InputError(f"--format is pdf, svg or png, not {options.format!r}.")
    if options.figures is not None:
        check_writable(Path(options.figures), "the figures")
    store = Store(result)
    if options.out is None:
        with changing(store, data, options.threads, options.quiet) as audited:
            page = write_report(AuditResult(audited), store.path / REPORT, samples=options.samples)
    else:
        audited = opened(store, data, options.threads, options.quiet)
        page = write_report(AuditResult(audited), options.out, samples=options.samples)
    if options.figures is not None:
        save_figures(audited, Path(options.figures), options.format)
    figures = statements.details(audited) if details else None
    end(audited.summary, verdict(audited), [f"Report: {nearby(page)}"], figures, as_json=as_json, quiet=options.quiet)
