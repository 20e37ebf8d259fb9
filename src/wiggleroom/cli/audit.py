"""`wiggleroom audit`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from wiggleroom._core.errors import InputError
from wiggleroom.cli.declaring import AsJson, NoReport, with_flags
from wiggleroom.options.audit import AuditOptions

_DATA = "A file, a folder, or one of digits, mnist, fashion-mnist, cifar10 and svhn."


@with_flags
def audit(
    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)],
    options: AuditOptions,
    no_report: NoReport = False,
    as_json: AsJson = False,
) -> None:
    """Measure a labelled data set, and write a result folder with report.html."""
    from wiggleroom.api.auditing import audited
    from wiggleroom.auditing.parts import sections
    from wiggleroom.cli.results import location, show
    from wiggleroom.report.statements import statements
    from wiggleroom.results.gates import enforce, parse_gates
    from wiggleroom.results.store import Store

    gates = parse_gates(options.require, sections())
    store = Store(options.out or f"{_name(data)}-audit")
    if store.path == Path(data).resolve():
        raise InputError("--out is the data itself. Choose another folder for the result.")
    result = audited(data, replace(options, out=store.path), report=not no_report)
    review = shlex.join(["wiggleroom", "review", str(options.out or store.path.name)])
    closing = f"{location(store)}\nTo look at the findings and decide: {review}"
    show(
        result.summary,
        statements(result),
        closing if "labels" in result.entries else location(store),
        as_json,
        options.quiet,
    )
    enforce(gates, result.summary, None)


def _name(data: str) -> str:
    path = Path(data).resolve()
    return (path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem) or "data"
