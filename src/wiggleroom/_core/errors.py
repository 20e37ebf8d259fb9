"""The errors that wiggleroom raises on purpose."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from wiggleroom._core.terminal import printable, quoted


class WiggleroomError(Exception):
    """The base of every error that carries a message for the user."""

    def __str__(self) -> str:
        """A traceback prints this, too."""
        return printable(super().__str__(), lines=True)


class InputError(WiggleroomError, ValueError):
    """The data, an option or a model cannot be used. The message names the cause."""

    def for_command(self, arguments: list[str]) -> str:
        """The message for one who typed these arguments."""
        return str(self)


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


class RequirementError(WiggleroomError):
    """A `require` gate failed. `result` holds what was measured."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}, which is not installed. Install the '{extra}' extra, "
            f"wiggleroom[{extra}]: in a clone, {quoted('pip', 'install', f'.[{extra}]')}"
        ) from error


def whole_number(value: object, name: str, least: int = 1) -> int:
    """An integer setting, given as a number or as text."""
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    items = list(items)
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """'1 sample', '2,000 samples', '3 classes'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def agreeing(count: int, one: str, many: str) -> str:
    """The form that goes with this count."""
    return one if count == 1 else many


def itemised(noun: str, items: Iterable[object], most: int = 8) -> str:
    """'column age', or 'columns age, height'."""
    items = list(items)
    return f"{noun}{agreeing(len(items), '', 's')} {listing(items, most)}"
