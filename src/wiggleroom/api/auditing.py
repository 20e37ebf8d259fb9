"""`wiggleroom.audit` and `wiggleroom.open_audit`."""

from __future__ import annotations

from wiggleroom.api.result import AuditResult
from wiggleroom.api.saving import REPORT, has_report, save
from wiggleroom.auditing.parts import sections
from wiggleroom.auditing.pipeline import run_audit
from wiggleroom.options.audit import AuditOptions
from wiggleroom.options.declaring import keywords_of
from wiggleroom.options.shared import PathLike
from wiggleroom.results.gates import enforce, parse_gates
from wiggleroom.results.result import Result
from wiggleroom.results.store import Store


@keywords_of(AuditOptions)
def audit(data: object, options: AuditOptions) -> AuditResult:
    """Measure a labelled data set. The keywords mirror the options of `wiggleroom audit`.

    `data` is a Dataset, or anything that `load` takes, with its `labels` and reading options. So is `against`,
    which may also be an (x, y) pair. With `out`, only what that folder lacks is computed, finished blocks are
    checkpointed, and the result is saved there. A failed `require` raises RequirementError, after saving.
    `client` is a Dask client to run on, in place of a `scheduler`'s address.
    """
    gates = parse_gates(options.require, sections())
    report = options.out is not None and has_report(Store(options.out).path)
    result = AuditResult(audited(data, options, report=report))
    enforce(gates, result.summary, result)
    return result


def audited(data: object, options: AuditOptions, *, report: bool) -> Result:
    if options.out is not None:
        Store(options.out).check_usable([REPORT] if report else [])
    return run_audit(
        data, options, lambda result, store: save(result, store, overwrite=options.overwrite, report=report)
    )


def open_audit(path: PathLike, *, data: object = None) -> AuditResult:
    """Open a result folder. `data` says where the audited data is, if it has moved."""
    result = Store(path).open()
    result.sets.moved = data
    return AuditResult(result)
