"""`wiggleroom probe`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from wiggleroom._core.errors import InputError
from wiggleroom.cli import common
from wiggleroom.cli.common import AsJson, Device, Moved, NoReport, Quiet, Require, Result, Seed, Threads, flag, option

Texts = list[str] | None


def probe(
    result: Result,
    model: Annotated[
        Texts,
        option(
            "file.py:factory, package.module:factory, or a .pt2, TorchScript or .onnx file. Repeatable.", "NAME=SPEC"
        ),
    ] = None,
    weights: Annotated[Texts, option("A state dict for that model.", "NAME=FILE")] = None,
    normalize: Annotated[Texts, option("imagenet or MEAN:STD. Prefix NAME= for one model.", "HOW")] = None,
    layout: Annotated[Texts, option("nchw, nhwc, nhw, flat or flat-chw. Prefix NAME= for one model.", "HOW")] = None,
    classes: Annotated[
        Texts, option("The label of each output, with commas or in a file. Prefix NAME= for one model.", "LABELS")
    ] = None,
    epsilon: Annotated[
        Texts, option("Accuracy under attack at this radius, as linf:8/255. Repeatable.", "NORM:E")
    ] = None,
    samples: Annotated[str, option("How many samples to probe, or all; by default 1000.", "N")] = "1000",
    draws: Annotated[int, option("Random Doppelgängers for each sample; by default 32.", "N")] = 32,
    seed: Seed = 0,
    device: Device = None,
    batch_size: Annotated[int, option("By default 128.", "N")] = 128,
    force: Annotated[bool, flag("--force", "Go on even if accuracy is near chance.")] = False,
    require: Require = None,
    out: Annotated[str | None, option("Write to this folder, and leave the audit as it is.", "DIR")] = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace another audit's result in --out.")] = False,
    no_report: NoReport = False,
    data: Moved = None,
    threads: Threads = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Hold trained models against the audited data. Model files run code: use only those you trust."""
    from wiggleroom.auditing.folder import Folder
    from wiggleroom.auditing.gates import enforce, parse_gates
    from wiggleroom.models.probing import probe as measure
    from wiggleroom.models.probing import summary_with
    from wiggleroom.report.findings import probe_findings

    models = _named(model, "--model")
    gates = parse_gates(require)
    with ExitStack() as stack:
        if out is None:
            audited = stack.enter_context(common.changing(result, data, threads, quiet))
        else:
            audited = common.opened(result, data, threads, quiet)
            Folder(out).holds(audited._manifest["identity"], overwrite)
        measure(
            audited,
            models,
            weights=_named(weights, "--weights"),
            normalize=_for_each(normalize, models),
            layout=_for_each(layout, models),
            classes={name: _labels(given) for name, given in _for_each(classes, models).items()},
            epsilon=epsilon,
            samples=samples,
            draws=draws,
            seed=seed,
            device=device,
            batch_size=batch_size,
            force=force,
            threads=threads,
            quiet=quiet,
        )
        common.store(audited, out or result, overwrite, no_report)
    gated = summary_with(audited, models)
    common.show(audited.summary, probe_findings(gated["probe"]["models"]), common.location(audited), as_json, quiet)
    enforce(gates, gated, audited)


def _named(items: Texts, name: str) -> dict[str, str]:
    pairs = [item.partition("=")[::2] for item in items or ()]
    if not all(key and value for key, value in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(f"{name} takes NAME=VALUE, with each name once, not {' '.join(items or ())}.")
    return dict(pairs)


def _for_each(items: Texts, models: dict[str, str]) -> dict[str, str]:
    common_value = {name: item for item in items or () if "=" not in item for name in models}
    return common_value | dict(item.partition("=")[::2] for item in items or () if "=" in item)


def _labels(given: str) -> Any:
    is_file = "," not in given and Path(given).is_file()
    return Path(given).read_text("utf-8-sig").strip().splitlines() if is_file else given
