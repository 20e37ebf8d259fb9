"""`wiggleroom clean`."""

from pathlib import Path
from typing import Annotated

from wiggleroom._core.errors import InputError
from wiggleroom.cli.declaring import AsJson, Details, Moved, ResultFolder, option, with_flags
from wiggleroom.options.clean import CleanOptions
from wiggleroom.options.declaring import OUTPUT

_HEADER = b"index,id,label,reason"


@with_flags
def clean(
    result: ResultFolder,
    options: CleanOptions,
    out: Annotated[
        str | None, option("The CSV file to write; by default RESULT/drop.csv.", "FILE", panel=OUTPUT)
    ] = None,
    data: Moved = None,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """List samples to drop, and with --write give the data back cleaned. The source is never touched.

    Examples:
      wiggleroom clean photos-audit --decisions --write photos-cleaned
      wiggleroom clean train-audit --duplicates --leaks --suspects 100
    """
    from wiggleroom._core.files import check_writable, replacing
    from wiggleroom._core.shell import nearby
    from wiggleroom._core.spreadsheet import to_csv
    from wiggleroom.cleaning.running import run_clean
    from wiggleroom.cli.ending import end
    from wiggleroom.cli.results import opened
    from wiggleroom.data.id_lists import RECORD_KEY, record_path
    from wiggleroom.report.cleaning_statements import cleaning_verdict, drop_statements
    from wiggleroom.results.schema.data import DataSummary
    from wiggleroom.results.store import Store, source_paths

    audited = opened(Store(result), data, options.threads, options.quiet)
    target = Path(out) if out else Path(result, "drop.csv")
    _check_target(target)
    check_writable(target.parent, "the list")
    if options.write is not None and target.resolve() == Path(options.write).expanduser().resolve():
        raise InputError(f"The list of drops goes to {target}. Give --write another place.")
    table, summary, _ = run_clean(audited, options)
    with replacing(target, source_paths(audited)) as scratch:
        scratch.write_bytes(to_csv(table).encode())
        record_path(target).unlink(missing_ok=True)  # That of an earlier list must never stand beside this one.
    if RECORD_KEY in table.attrs:
        with replacing(record_path(target), [target]) as scratch:
            scratch.write_bytes(table.attrs[RECORD_KEY].encode())
    files = [*(f"Cleaned data: {nearby(path)}" for path in summary.written or ()), f"List of drops: {nearby(target)}"]
    figures = drop_statements(summary, audited[DataSummary]) if details else None
    said = cleaning_verdict(summary, audited, target, data)
    end(summary.as_json() | {"file": str(target)}, said, files, figures, as_json=as_json, quiet=options.quiet)


def _check_target(target: Path) -> None:
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"--out {target} must be a file in a folder that exists.")
    if not target.exists() or not target.stat().st_size:
        return
    with target.open("rb") as file:
        if file.readline(99).strip() != _HEADER:
            raise InputError(
                f"{target} is not a list that clean wrote, and will not be replaced. Choose another --out."
            )
