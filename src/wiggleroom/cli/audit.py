"""`wiggleroom audit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from wiggleroom._core.errors import InputError
from wiggleroom.cli.declaring import AsJson, Details, NoReport, with_flags
from wiggleroom.options.audit import AuditOptions

_DATA = "A file, a folder, or one of digits, mnist, fashion-mnist, cifar10 and svhn."


@with_flags
def audit(
    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)],
    options: AuditOptions,
    details: Details = False,
    no_report: NoReport = False,
    as_json: AsJson = False,
) -> None:
    """Find wrong labels, copies and leaks, and the robustness within reach.

    Examples:
      wiggleroom audit photos/ --embed auto
      wiggleroom audit train.csv --against test.csv --epsilon l2:0.5
    """
    from wiggleroom.api.auditing import audited
    from wiggleroom.auditing.parts import sections
    from wiggleroom.cli.ending import end, location
    from wiggleroom.report import statements
    from wiggleroom.report.verdict import verdict
    from wiggleroom.results.gates import enforce, parse_gates
    from wiggleroom.results.store import Store

    gates = parse_gates(options.require, sections())
    store = Store(options.out or f"{_name(data)}-audit")
    if store.path == Path(data).resolve():
        raise InputError("--out is the data itself. Choose another folder for the result.")
    result = audited(data, replace(options, out=store.path), report=not no_report)
    figures = statements.details(result) if details else None
    said = verdict(result, notes_are_above=True)
    end(result.summary, said, [location(store)], figures, as_json=as_json, quiet=options.quiet)
    enforce(gates, result.summary, None)


def _name(data: str) -> str:
    path = Path(data).resolve()
    return (path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem) or "data"
