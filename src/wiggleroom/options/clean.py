"""The options of `clean`."""

from dataclasses import dataclass
from typing import Annotated

from wiggleroom.options.declaring import Flag
from wiggleroom.options.shared import Memory, PathLike, Quiet, Radii, Threads

_RULES = "Dropping by rule"
_ROOM = "Dropping to make room for robustness"


@dataclass(frozen=True, kw_only=True)
class CleanOptions:
    decisions: Annotated[bool, Flag("Apply the drops and new labels of RESULT/decisions.csv.", kind="switch")] = False
    duplicates: Annotated[
        bool, Flag("Drop repeats, and every copy with conflicting labels.", kind="switch", panel=_RULES)
    ] = False
    near_duplicates: Annotated[bool, Flag("Drop all but one of each group of copies.", kind="switch", panel=_RULES)] = (
        False
    )
    leaks: Annotated[bool, Flag("Drop the training copies of held-out samples.", kind="switch", panel=_RULES)] = False
    outliers: Annotated[bool, Flag("Drop the flagged outliers.", kind="switch", panel=_RULES)] = False
    suspects: Annotated[int | None, Flag("Drop this many of the most suspect labels.", "N", "whole", panel=_RULES)] = (
        None
    )
    rank_by: Annotated[
        str, Flag("What --suspects goes by: doubt (the default) or label_score.", "COLUMN", panel=_RULES)
    ] = "doubt"
    epsilon: Annotated[
        Radii, Flag("Leave no conflict at this radius, as l2:0.5.", "NORM:E", "repeated", panel=_ROOM)
    ] = ()
    steps: Annotated[int | None, Flag("Reach a conceptual margin of at least this.", "N", "whole", panel=_ROOM)] = None
    protect: Annotated[
        object, Flag("A class that must lose nothing. Repeatable.", "CLASS", "repeated", panel=_RULES)
    ] = ()
    balance: Annotated[bool, Flag("Count samples alike, not classes alike.", kind="negated", panel=_ROOM)] = True
    write: Annotated[PathLike | None, Flag("Write the cleaned data here, in the form it came in.", "DEST")] = None
    memory: Memory = None
    threads: Threads = None
    quiet: Quiet = False
