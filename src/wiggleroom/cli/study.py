"""`wiggleroom study`."""

from typing import Annotated

import typer

from wiggleroom.cli import common
from wiggleroom.cli.common import AsJson, Device, Moved, NoReport, Quiet, Result, Seed, Threads, option


def study(
    name: Annotated[str, typer.Argument(metavar="NAME", help="twins, critical or radius.")],
    result: Result,
    epochs: Annotated[int, option("By default 35, as in the paper.", "N")] = 35,
    runs: Annotated[int, option("Seeds for each condition; by default 5, as in the paper.", "N")] = 5,
    samples: Annotated[str, option("Train on a seeded sample of this size; by default all.", "N")] = "all",
    width: Annotated[int, option("Channels of the first convolution; by default 32.", "N")] = 32,
    attack_steps: Annotated[int, option("Gradient steps of adversarial training; by default 7.", "N")] = 7,
    epsilon: Annotated[
        list[str] | None, option("The radius, as l2:0.5; by default from R*. Repeatable.", "NORM:E")
    ] = None,
    model: Annotated[str | None, option("Your own untrained network, as file.py:factory.", "SPEC")] = None,
    robust: Annotated[str | None, option("For twins: your own robust model, as file.py:factory.", "SPEC")] = None,
    weights: Annotated[str | None, option("The state dict of --robust.", "FILE")] = None,
    normalize: Annotated[str | None, option("imagenet or MEAN:STD, before the network.", "HOW")] = None,
    seed: Seed = 0,
    device: Device = None,
    no_report: NoReport = False,
    data: Moved = None,
    threads: Threads = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Run a training experiment on the audited images: twins, critical or radius."""
    from wiggleroom.report.findings import study_findings
    from wiggleroom.studies import study as measure

    with common.changing(result, data, threads, quiet) as audited:
        measure(
            name,
            audited,
            epochs=epochs,
            runs=runs,
            samples=samples,
            width=width,
            attack_steps=attack_steps,
            epsilon=epsilon,
            model=model,
            robust=robust,
            weights=weights,
            normalize=normalize,
            seed=seed,
            device=device or "cpu",
            threads=threads,
            quiet=quiet,
        )
        common.store(audited, result, False, no_report)
    common.show(
        audited.summary, study_findings(name, audited.summary["study"][name]), common.location(audited), as_json, quiet
    )
