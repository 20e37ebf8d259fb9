"""Options that several commands have."""

import os
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, TypeAlias

from wiggleroom.options.declaring import OUTPUT, RUNNING, Flag

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Radius: TypeAlias = str | tuple[str, float | str | Fraction]
Radii: TypeAlias = Radius | Sequence[Radius]

Quiet = Annotated[bool, Flag("Print no progress, notes or summary in words.", kind="switch", panel=OUTPUT)]
Threads = Annotated[
    int | None, Flag("How many threads to use; by default one for each core.", "N", "whole", panel=RUNNING)
]
Memory = Annotated[
    int | str | None,
    Flag("Working memory beyond the data, such as 2G; by default half of what is free.", "SIZE", panel=RUNNING),
]
Require = Annotated[
    Names,
    Flag(
        "Exit with 1 unless a summary key passes, as 'l2.min_distance>=1'. Repeatable.",
        "GATE",
        "repeated",
        panel=OUTPUT,
    ),
]
Device = Annotated[object, Flag("The PyTorch device, such as cuda.", "NAME", panel=RUNNING)]
Seed = Annotated[int, Flag("The seed of every random choice; by default 0.", "N", "whole", panel=RUNNING)]
