"""`wiggleroom clean`."""

from pathlib import Path
from typing import Annotated

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom.cli import common
from wiggleroom.cli.common import AsJson, Memory, Moved, Quiet, Result, Threads, flag, option

_HEADER = b"index,id,label,reason"


def clean(
    result: Result,
    duplicates: Annotated[bool, flag("--duplicates", "Drop repeats, and every copy with conflicting labels.")] = False,
    suspects: Annotated[int | None, option("Drop this many of the most suspect labels.", "N")] = None,
    epsilon: Annotated[list[str] | None, option("Leave no conflict at this radius, as l2:0.5.", "NORM:E")] = None,
    steps: Annotated[int | None, option("Reach a conceptual margin of at least this.", "N")] = None,
    protect: Annotated[list[str] | None, option("A class that must lose nothing. Repeatable.", "CLASS")] = None,
    no_balance: Annotated[bool, flag("--no-balance", "Count samples alike, not classes alike.")] = False,
    out: Annotated[str | None, option("The CSV file to write; by default RESULT/drop.csv.", "FILE")] = None,
    memory: Memory = None,
    data: Moved = None,
    threads: Threads = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """List samples to drop: duplicates, suspects, or enough to reach a margin. The data is never touched."""
    from wiggleroom._core.files import replacing
    from wiggleroom._core.spreadsheet import to_csv
    from wiggleroom.auditing.answers import Answer
    from wiggleroom.auditing.cleaning import clean as choose

    audited = common.opened(result, data, threads, quiet)
    target = Path(out) if out else Path(result, "drop.csv")
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"--out {target} must be a file in a folder that exists.")
    if target.exists() and target.stat().st_size:
        with target.open("rb") as file:
            if file.readline(99).strip() != _HEADER:
                raise InputError(
                    f"{target} is not a list that clean wrote, and will not be replaced. Choose another --out."
                )
    table = choose(
        audited,
        duplicates=duplicates,
        suspects=suspects,
        epsilon=epsilon,
        steps=steps,
        protect=protect or [],
        balance=not no_balance,
        memory=memory,
        threads=threads,
        quiet=quiet,
    )
    with replacing(target) as scratch:
        scratch.write_text(to_csv(table), "utf-8")

    summary = table.attrs | {"file": str(target)}
    losses = sorted(summary["by_class"].items(), key=lambda item: -item[1]["dropped"] / item[1]["samples"])
    by_class = listing(
        (f"{name}: {part['dropped']:,} of {part['samples']:,}" for name, part in losses if part["dropped"]), 12
    )
    lines = [
        Answer(
            "To drop",
            f"{summary['dropped']:,} of {counted(summary['samples'], 'sample')}. By class: {by_class or 'none'}.",
            "",
        )
    ]
    for margin in summary["margins"]:
        text = f"{margin['dropped']:,} dropped; no choice could drop fewer than {margin['lower_bound']:,}."
        lines.append(Answer(margin["reason"].capitalize(), text, "lower bound"))
    common.show(summary, lines, f"Wrote {target}. To use it, audit again with --exclude {target}", as_json, quiet)
