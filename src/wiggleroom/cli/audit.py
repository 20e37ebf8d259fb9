"""`wiggleroom audit`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from wiggleroom._core.errors import InputError
from wiggleroom.cli import common
from wiggleroom.cli.common import AsJson, Memory, NoReport, Quiet, Require, Threads, flag, option

_measuring = partial(option, panel="Measuring")
_reading = partial(option, panel="Reading")
Text = str | None
Texts = list[str] | None


def audit(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A file, a folder, or one of digits, mnist, fashion-mnist, cifar10 and svhn."
        ),
    ],
    out: Annotated[Text, option("The result folder; by default NAME-audit here.", "DIR")] = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace another run's result in that folder.")] = False,
    no_report: NoReport = False,
    require: Require = None,
    memory: Memory = None,
    scheduler: Annotated[Text, option("Run on the Dask cluster at this address.", "ADDRESS")] = None,
    threads: Threads = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    only: Annotated[
        Texts, _measuring("Some of hull, linf, perception, ceiling and labels, with commas.", "PARTS")
    ] = None,
    neighbors: Annotated[Text, _measuring("k of the hulls, or all; by default the number of features.", "K")] = None,
    all_pairs: Annotated[bool, flag("--all-pairs", "Solve and keep every (sample, class) pair.", "Measuring")] = False,
    observer: Annotated[
        Text, _measuring("weber, weber:k=0.05,dark=0.1, masking, gsdf or file.py:function.", "SPEC")
    ] = None,
    epsilon: Annotated[
        Texts, _measuring("The ceiling at a radius, as l2:0.5 or linf:8/255. Repeatable.", "NORM:E")
    ] = None,
    against: Annotated[Text, _measuring("Also measure this test set against the data.", "DATA")] = None,
    against_labels: Annotated[Text, _measuring("The test set's labels, if they are apart.", "FILE")] = None,
    against_split: Annotated[Text, _measuring("The test set's split; by default test, if it has one.", "NAME")] = None,
    labels: Annotated[Text, _reading("Labels for a .npy file or a flat folder of images.", "FILE")] = None,
    label_column: Annotated[Text, _reading("The column of labels, by name or position.", "NAME")] = None,
    split: Annotated[Text, _reading("Which split to read; by default train.", "NAME")] = None,
    sheet: Annotated[Text, _reading("Which sheet of a workbook to read.", "NAME")] = None,
    decimal: Annotated[Text, _reading("The decimal mark, '.' or ',', where a table leaves it open.", "MARK")] = None,
    shape: Annotated[Text, _reading("Read flat rows as images, as 28x28 or 32x32x3.", "HxW")] = None,
    scale: Annotated[Text, _reading("Divide the values by this, as 255.", "S")] = None,
    size: Annotated[Text, _reading("Resize images to N or HxW.", "N")] = None,
    fit: Annotated[Text, _reading("How to resize: crop (the default), pad or stretch.", "HOW")] = None,
    standardize: Annotated[bool, flag("--standardize", "Z-score the columns.", "Reading")] = False,
    unit_norm: Annotated[
        bool, flag("--unit-norm", "Scale each row to length 1, for cosine embeddings.", "Reading")
    ] = False,
    id_column: Annotated[Text, _reading("The column of ids, or none.", "NAME")] = None,
    show_column: Annotated[Text, _reading("A column of text to show beside findings.", "NAME")] = None,
    ignore_columns: Annotated[Texts, _reading("Columns to leave out, with commas.", "NAMES")] = None,
    categorical: Annotated[Texts, _reading("Columns to one-hot encode, with commas.", "NAMES")] = None,
    missing: Annotated[Text, _reading("For missing values: refuse (the default), drop or median.", "HOW")] = None,
    exclude: Annotated[Texts, _reading("Rows to leave out, as 3,10-12, or a file of ids. Repeatable.", "ROWS")] = None,
    strict: Annotated[bool, flag("--strict", "Refuse what would be skipped.", "Reading")] = False,
) -> None:
    """Measure a labelled data set, and write a result folder with report.html."""
    options: dict[str, Any] = dict(locals())
    for name in ("out", "no_report", "require", "as_json"):
        del options[name]

    from wiggleroom.auditing.answers import answers
    from wiggleroom.auditing.audit import audit as measure
    from wiggleroom.auditing.folder import REPORT, Folder
    from wiggleroom.auditing.gates import enforce, parse_gates

    gates = parse_gates(require)
    folder = Folder(out or f"{_name(data)}-audit")
    if folder.path == Path(data).resolve():
        raise InputError("--out is the data itself. Choose another folder for the result.")
    folder.check_free([] if no_report else [REPORT])
    result = measure(out=folder.path, **options)
    if not no_report and REPORT not in result._files:
        common.draw(result)
    common.show(result.summary, answers(result.summary), common.location(result), as_json, quiet)
    enforce(gates, result.summary, result)


def _name(data: str) -> str:
    path = Path(data).resolve()
    return (path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem) or "data"
