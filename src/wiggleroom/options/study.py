"""The options of `study`."""

from dataclasses import dataclass
from typing import Annotated

from wiggleroom.options.declaring import Flag
from wiggleroom.options.shared import Device, PathLike, Quiet, Radii, Seed, Threads

_NETWORK = "The network and its training"


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    epochs: Annotated[int, Flag("Passes over the data; by default 35, as in the paper.", "N", "whole")] = 35
    runs: Annotated[int, Flag("Seeds for each condition; by default 5, as in the paper.", "N", "whole")] = 5
    samples: Annotated[int | str, Flag("Train on a seeded sample of this size; by default all.", "N")] = "all"
    width: Annotated[int, Flag("Channels of the first convolution; by default 32.", "N", "whole", panel=_NETWORK)] = 32
    attack_steps: Annotated[
        int, Flag("Gradient steps of adversarial training; by default 7.", "N", "whole", panel=_NETWORK)
    ] = 7
    attack_samples: Annotated[
        int, Flag("Images that each run attacks, corrupts or probes; by default 1000.", "N", "whole")
    ] = 1000
    epsilon: Annotated[Radii, Flag("The radius, as l2:0.5; by default from R*. Repeatable.", "NORM:E", "repeated")] = ()
    model: Annotated[object, Flag("Your own untrained network, as file.py:factory.", "SPEC", panel=_NETWORK)] = None
    robust: Annotated[object, Flag("For twins: your own robust model, as file.py:factory.", "SPEC", panel=_NETWORK)] = (
        None
    )
    weights: Annotated[PathLike | None, Flag("The state dict of --robust.", "FILE", panel=_NETWORK)] = None
    normalize: Annotated[object, Flag("imagenet or MEAN:STD, before the network.", "HOW", panel=_NETWORK)] = None
    keep_models: Annotated[
        bool, Flag("Save every trained model in the result folder, as a .pt2 file for probe.", kind="switch")
    ] = False
    seed: Seed = 0
    device: Device = "cpu"
    threads: Threads = None
    quiet: Quiet = False
