"""`wiggleroom study`."""

from typing import Annotated

import typer

from wiggleroom.cli.declaring import AsJson, Moved, NoReport, ResultFolder, with_flags
from wiggleroom.options.study import StudyOptions


@with_flags
def study(
    name: Annotated[str, typer.Argument(metavar="NAME", help="twins, critical or radius.")],
    result: ResultFolder,
    options: StudyOptions,
    no_report: NoReport = False,
    data: Moved = None,
    as_json: AsJson = False,
) -> None:
    """Run a training experiment on the audited images: twins, critical or radius."""
    from wiggleroom.api.saving import REPORT, save
    from wiggleroom.cli.results import changing, location, show
    from wiggleroom.report.study_statements import study_statements
    from wiggleroom.results.schema.study import Studies
    from wiggleroom.results.store import Store
    from wiggleroom.studies.study import run_study

    store = Store(result)
    with changing(store, data, options.threads, options.quiet) as audited:
        store.check_usable([] if no_report else [REPORT])
        run_study(name, audited, options)
        save(audited, store, report=not no_report)
    show(audited.summary, study_statements(name, audited[Studies]), location(store), as_json, options.quiet)
