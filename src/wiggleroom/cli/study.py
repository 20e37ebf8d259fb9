"""`wiggleroom study`."""

from typing import Annotated

import typer

from wiggleroom.cli.declaring import AsJson, Details, Moved, NoReport, ResultFolder, with_flags
from wiggleroom.options.study import StudyOptions


@with_flags
def study(
    name: Annotated[str, typer.Argument(metavar="NAME", help="twins, critical or radius.")],
    result: ResultFolder,
    options: StudyOptions,
    no_report: NoReport = False,
    data: Moved = None,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """Run a training experiment on the audited images: twins, critical or radius.

    Example:
      wiggleroom study radius mnist-audit --epochs 5 --runs 3 --samples 5000
    """
    from wiggleroom.api.saving import REPORT, save
    from wiggleroom.cli.ending import end, location
    from wiggleroom.cli.results import changing
    from wiggleroom.report.findings import Verdict
    from wiggleroom.report.study_findings import findings_of_study
    from wiggleroom.report.study_next_step import next_step
    from wiggleroom.report.study_statements import study_statements
    from wiggleroom.report.verdict import headline
    from wiggleroom.results.schema.study import Studies
    from wiggleroom.results.store import Store
    from wiggleroom.studies.study import run_study

    store = Store(result)
    with changing(store, data, options.threads, options.quiet) as audited:
        store.check_usable([] if no_report else [REPORT])
        run_study(name, audited, options)
        save(audited, store, report=not no_report)
    said = Verdict(
        headline(audited), findings_of_study(name, audited), next_step(name, audited, store.path, options, data)
    )
    figures = study_statements(name, audited[Studies]) if details else None
    end(audited.summary, said, [location(store)], figures, as_json=as_json, quiet=options.quiet)
