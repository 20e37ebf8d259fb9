"""The options of `probe`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from wiggleroom.options.declaring import RUNNING, Flag
from wiggleroom.options.shared import Device, PathLike, Quiet, Radii, Require, Seed, Threads

_FOR_ONE = "Prefix NAME= for one model."
_MODEL = "Reading the model"
_MEASURING = "Measuring"


@dataclass(frozen=True, kw_only=True)
class ProbeOptions:
    weights: Annotated[
        Mapping[str, PathLike] | None,
        Flag("A checkpoint or .safetensors file for that model.", "NAME=FILE", "repeated", panel=_MODEL),
    ] = None
    normalize: Annotated[object, Flag(f"imagenet or MEAN:STD. {_FOR_ONE}", "HOW", "repeated", panel=_MODEL)] = None
    layout: Annotated[
        str | Mapping[str, str] | None,
        Flag(f"nchw, nhwc, nhw, flat or flat-chw. {_FOR_ONE}", "HOW", "repeated", panel=_MODEL),
    ] = None
    classes: Annotated[
        object,
        Flag(f"The label of each output, with commas or in a file. {_FOR_ONE}", "LABELS", "repeated", panel=_MODEL),
    ] = None
    outputs: Annotated[
        str | Mapping[str, str] | None,
        Flag(
            f"What the model gives: logits, probabilities, scores or labels. {_FOR_ONE}",
            "KIND",
            "repeated",
            panel=_MODEL,
        ),
    ] = None
    threshold: Annotated[
        float | str | Mapping[str, float | str] | None,
        Flag(f"A single output above this means the second class. {_FOR_ONE}", "T", "repeated", panel=_MODEL),
    ] = None
    model_input: Annotated[
        str | Mapping[str, str] | None,
        Flag(
            f"audited (the audit's features) or raw (the data as it came). {_FOR_ONE}", "HOW", "repeated", panel=_MODEL
        ),
    ] = None
    epsilon: Annotated[
        Radii, Flag("Accuracy under attack at this radius, as linf:8/255. Repeatable.", "NORM:E", "repeated")
    ] = ()
    budget: Annotated[
        str | Mapping[str, float] | None,
        Flag("Accuracy when these features may move so far in their own units, as age=2,income=500.", "LIMITS"),
    ] = None
    attack: Annotated[
        str, Flag("standard (the default), or quick for 20 gradient steps.", "KIND", panel=_MEASURING)
    ] = "standard"
    baseline: Annotated[str | None, Flag("Compare with this model, of this or an earlier probe.", "NAME")] = None
    samples: Annotated[
        int | str, Flag("How many samples to probe, or all; by default 1000.", "N", panel=_MEASURING)
    ] = 1000
    draws: Annotated[
        int, Flag("Random Doppelgängers for each sample; by default 32.", "N", "whole", panel=_MEASURING)
    ] = 32
    seed: Seed = 0
    device: Device = None
    batch_size: Annotated[
        int, Flag("Samples in one call of the model; by default 128.", "N", "whole", panel=RUNNING)
    ] = 128
    force: Annotated[bool, Flag("Go on even if accuracy is near chance.", kind="switch", panel=_MEASURING)] = False
    require: Require = ()
    threads: Threads = None
    quiet: Quiet = False
