"""The options of the command `review`."""

from dataclasses import dataclass
from typing import Annotated

from wiggleroom.options.declaring import Flag
from wiggleroom.options.shared import Quiet, Threads


@dataclass(frozen=True, kw_only=True)
class ReviewOptions:
    port: Annotated[int, Flag("The port to listen on; by default, or with 0, a free one.", "N", "whole")] = 0
    browser: Annotated[bool, Flag("Only print the page's address.", kind="negated")] = True
    threads: Threads = None
    quiet: Quiet = False
