"""The options of `audit`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from wiggleroom.options.declaring import OUTPUT, RUNNING, Flag
from wiggleroom.options.reading import LoadOptions
from wiggleroom.options.shared import Memory, Names, PathLike, Radii, Require

_flag = partial(Flag, panel="Measuring")
_TEST_SET = "Reading the test set"


@dataclass(frozen=True, kw_only=True)
class AuditOptions(LoadOptions):
    only: Annotated[
        Names | None, _flag("Only these parts, with commas, such as hull,linf or labels.", "PARTS", "repeated")
    ] = None
    neighbors: Annotated[int | str | None, _flag("k of the hulls, or all; by default the number of features.", "K")] = (
        None
    )
    all_pairs: Annotated[bool, _flag("Solve and keep every (sample, class) pair.", kind="switch")] = False
    observer: Annotated[object, _flag("weber, weber:k=0.05,dark=0.1, masking, gsdf or file.py:function.", "SPEC")] = (
        None
    )
    epsilon: Annotated[
        Radii,
        Flag("Is an attack of this size within reach? As l2:0.5 or linf:8/255. Repeatable.", "NORM:E", "repeated"),
    ] = ()
    floor_samples: Annotated[
        int | str | None, _flag("How many samples the floor is proved on, or all; by default 300.", "N")
    ] = None
    softness: Annotated[float | str | None, _flag("Of the floor's hull classifier, or auto (the default).", "λ")] = None
    probabilities: Annotated[
        object, _flag("Your model's out-of-sample class probabilities, as more evidence of wrong labels.", "FILE")
    ] = None
    against: Annotated[object, Flag("A test set, to find leaks into it.", "DATA")] = None
    against_labels: Annotated[object, Flag("The test set's labels, if they are apart.", "FILE", panel=_TEST_SET)] = None
    against_split: Annotated[
        str | None, Flag("The test set's split; by default test, or the only other.", "NAME", panel=_TEST_SET)
    ] = None
    require: Require = ()
    out: Annotated[PathLike | None, Flag("The result folder; by default NAME-audit here.", "DIR")] = None
    overwrite: Annotated[
        bool, Flag("Replace what that folder holds, and measure afresh.", kind="switch", panel=OUTPUT)
    ] = False
    memory: Memory = None
    scheduler: Annotated[str | None, Flag("Run on the Dask cluster at this address.", "ADDRESS", panel=RUNNING)] = None
    client: object = None
