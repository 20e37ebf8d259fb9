"""`wiggleroom clean`."""

from pathlib import Path
from typing import Annotated

from wiggleroom._core.errors import InputError
from wiggleroom.cli.declaring import AsJson, Moved, ResultFolder, option, with_flags
from wiggleroom.options.clean import CleanOptions

_HEADER = b"index,id,label,reason"


@with_flags
def clean(
    result: ResultFolder,
    options: CleanOptions,
    out: Annotated[str | None, option("The CSV file to write; by default RESULT/drop.csv.", "FILE")] = None,
    data: Moved = None,
    as_json: AsJson = False,
) -> None:
    """List samples to drop, and with --write give the data back cleaned. The source is never touched."""
    from wiggleroom._core.files import check_writable, replacing
    from wiggleroom._core.spreadsheet import to_csv
    from wiggleroom.cleaning.running import run_clean
    from wiggleroom.cli.results import opened, show
    from wiggleroom.data.id_lists import RECORD_KEY, record_path
    from wiggleroom.report.cleaning_statements import drop_statements
    from wiggleroom.results.schema.data import DataSummary
    from wiggleroom.results.store import Store

    audited = opened(Store(result), data, options.threads, options.quiet)
    target = Path(out) if out else Path(result, "drop.csv")
    _check_target(target)
    check_writable(target.parent, "the list")
    if options.write is not None and target.resolve() == Path(options.write).expanduser().resolve():
        raise InputError(f"The list of drops goes to {target}. Give --write another place.")
    table, summary, _ = run_clean(audited, options)
    with replacing(target) as scratch:
        scratch.write_bytes(to_csv(table).encode())
        record_path(target).unlink(missing_ok=True)  # That of an earlier list must never stand beside this one.
    if RECORD_KEY in table.attrs:
        with replacing(record_path(target)) as scratch:
            scratch.write_bytes(table.attrs[RECORD_KEY].encode())
    closing = f"Wrote {target}. To use it, audit again with --exclude {target}"
    if summary.written is not None:
        closing = f"Wrote the cleaned data to {' and '.join(summary.written)}, and the list of drops to {target}."
    statements = drop_statements(summary, audited[DataSummary])
    show(summary.as_json() | {"file": str(target)}, statements, closing, as_json, options.quiet)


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
