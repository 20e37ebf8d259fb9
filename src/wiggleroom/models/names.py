"""Models' names, which become parts of file names."""

from __future__ import annotations

import re
from collections.abc import Collection

from wiggleroom._core.errors import InputError, listing
from wiggleroom.results.probes import Probes
from wiggleroom.results.result import Result


def probed_names(result: Result) -> list[str]:
    probes = result.find(Probes)
    return [] if probes is None else list(probes.models)


def check_names(names: Collection[str], result: Result) -> None:
    """A name may be that of an earlier probe, which it then replaces."""
    if odd := [repr(name) for name in names if not re.fullmatch(r"\w[\w.-]{0,99}", name)]:
        raise InputError(f"A model's name may hold letters, digits, '_', '-' and '.', which {listing(odd)} does not.")
    earlier = probed_names(result)
    taken = {name.casefold(): name for name in earlier}
    for name in names:
        other = taken.setdefault(name.casefold(), name)
        if other != name and name not in earlier:
            whose = "the earlier probe's " if other in earlier else ""
            raise InputError(
                f"The model's name {name!r} differs only in case from {whose}{other!r}, so on some systems their "
                "files would collide. Choose another name."
            )
