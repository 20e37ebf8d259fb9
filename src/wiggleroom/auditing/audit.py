"""`wiggleroom.audit`: checks what it is asked, then measures, resumes or reuses."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from wiggleroom import __version__
from wiggleroom._core.cluster import connected
from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.memory import budget, free_memory
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import Runner, thread_count
from wiggleroom._core.types import Json
from wiggleroom.auditing import parts, sources
from wiggleroom.auditing.estimate import announce
from wiggleroom.auditing.folder import Folder, strict, to_json
from wiggleroom.auditing.gates import enforce, parse_gates
from wiggleroom.auditing.result import AuditResult, open_audit
from wiggleroom.auditing.settings import Settings
from wiggleroom.data.dataset import Dataset
from wiggleroom.data.loading import read, read_held_out
from wiggleroom.data.options import Options, Reading


def audit(
    data: Any,
    labels: Any = None,
    *,
    only: str | Sequence[str] | None = None,
    neighbors: int | str | None = None,
    all_pairs: bool = False,
    observer: Any = None,
    epsilon: Any = (),
    against: Any = None,
    against_labels: Any = None,
    against_split: str | None = None,
    require: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    memory: int | str | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    quiet: bool = False,
    **options: Any,
) -> AuditResult:
    """Measure a labelled data set. The keywords mirror the options of `wiggleroom audit`.

    `data` is a Dataset, or anything that `load` takes, with its `labels` and reading `options`. So is `against`,
    which may also be an (x, y) pair. With `out`, finished blocks are checkpointed in that folder and the result
    is saved there. A failed `require` raises RequirementError, after saving.
    """
    settings = Settings.of(only, neighbors, all_pairs, observer, epsilon)
    gates = parse_gates(require)
    runner = Runner(thread_count(threads), budget(memory), Progress(quiet))
    options = {name: value for name, value in (options | {"labels": labels}).items() if value is not None}
    reading = Reading(Options.of(options), runner.progress, runner.threads)
    if isinstance(data, Dataset) and options:
        raise InputError(f"A Dataset has already been read. Pass {listing(options)} to load instead.")
    if against is None and (against_labels is not None or against_split is not None):
        raise InputError("--against-labels and --against-split need --against.")

    with connected(scheduler, client) as cluster:
        data = data if isinstance(data, Dataset) else read(data, reading)
        held = None
        if against is not None:
            held = read_held_out(against, data._transform, reading, {"labels": against_labels, "split": against_split})
        settings = settings.applied_to(data)
        manifest = _manifest(data, held, settings)
        early = [*data.notes, *parts.warnings(data, held, settings)]
        for note in early:
            runner.progress.say(f"Note: {note}")

        def measure(runner: Runner) -> AuditResult:
            runner = replace(runner, cluster=cluster)
            announce(data, settings, runner)
            if cluster is not None:
                cluster.share(data._values, data._source and partial(sources.worker_values, manifest["data"]))
            return parts.run(data, held, settings, manifest, runner)

        if out is None:
            result = measure(runner)
        else:
            result = _in_folder(Folder(out), manifest, overwrite, runner, memory is None, measure)
            result._sets |= {"data": data} | ({} if held is None else {"against": held})
    for note in result.summary["notes"][len(early) :]:
        runner.progress.say(f"Note: {note}")
    enforce(gates, result.summary, result)
    return result


def _manifest(data: Dataset, held: Dataset | None, settings: Settings) -> Json:
    run = [sources.identity(data), held and sources.identity(held), settings.record()]
    manifest = {
        "identity": hashlib.sha256(to_json(run).encode()).hexdigest(),
        "version": __version__,
        "settings": settings.record(),
        "data": sources.describe(data),
    }
    return dict(strict(manifest | ({} if held is None else {"against": sources.describe(held)})))


def _in_folder(
    folder: Folder,
    manifest: Json,
    overwrite: bool,
    runner: Runner,
    any_budget: bool,
    measure: Callable[[Runner], AuditResult],
) -> AuditResult:
    with folder.locked():
        if folder.holds(manifest["identity"], overwrite) and not overwrite:
            runner.progress.say(f"{folder.path} already holds this audit; reusing it.")
            result = open_audit(folder.path)
            sets: Json = {
                key: manifest[key] for key in ("data", "against") if key in manifest and manifest[key]["source"]
            }
            if any(result._manifest[key]["source"] != record["source"] for key, record in sets.items()):
                result._manifest |= sets  # The same data, in another place.
                result.save(folder.path)
            return result
        folder.check_free(["summary.json", "samples.parquet", "suspects.csv"])
        checkpoints, earlier = folder.start(
            {key: manifest[key] for key in ("identity", "version")}, runner.memory, overwrite
        )
        if earlier is not None:
            runner.progress.say("Resuming from the finished blocks.")
            if any_budget and earlier <= free_memory():  # The same budget cuts the same blocks.
                runner = replace(runner, memory=earlier)
        result = measure(replace(runner, checkpoints=checkpoints))
        result.save(folder.path, overwrite=True)
        folder.discard_checkpoints()
    return result
