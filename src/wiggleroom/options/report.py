"""The options of the command `report`."""

from dataclasses import dataclass
from typing import Annotated

from wiggleroom.options.declaring import Flag
from wiggleroom.options.shared import Quiet, Threads

_FIGURES = "Saving the figures"


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    out: Annotated[str | None, Flag("Write the page here, and leave the result folder as it is.", "FILE")] = None
    samples: Annotated[
        bool, Flag("Leave the samples out of the page: images, texts, cells, ids and file names.", kind="negated")
    ] = True
    figures: Annotated[str | None, Flag("Also write each figure into this folder.", "DIR", panel=_FIGURES)] = None
    format: Annotated[str, Flag("Of the figures: pdf (the default), svg or png.", "TYPE", panel=_FIGURES)] = "pdf"
    threads: Threads = None
    quiet: Quiet = False
