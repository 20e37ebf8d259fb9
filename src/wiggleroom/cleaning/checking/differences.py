"""How a difference is reported."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wiggleroom.cleaning.plan import NotIntactError


def require(is_same: object, what: str, source: Path) -> None:
    if not is_same:
        raise NotIntactError(f"{what} of {source.name} would change")


@contextmanager
def reading_back(source: Path) -> Iterator[None]:
    """Libraries raise almost any exception on a damaged file."""
    try:
        yield
    except (NotIntactError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().split("\n")[0].rstrip(".") or type(error).__name__
        raise NotIntactError(f"the cleaned {source.name} could not be read back ({cause})") from error
