"""Errors that know which options would settle them."""

from __future__ import annotations

from dataclasses import dataclass

from wiggleroom._core.errors import InputError


@dataclass(frozen=True)
class Fix:
    """Reading options to add."""

    label_column: str | None = None
    id_column: str | None = None
    categorical: tuple[str, ...] = ()
    ignore_columns: tuple[str, ...] = ()
    decimal: str | None = None
    missing: str | None = None
    exclude: tuple[int, ...] = ()
    embed: str | None = None

    def __or__(self, other: Fix) -> Fix:
        return Fix(
            label_column=self.label_column or other.label_column,
            id_column=self.id_column or other.id_column,
            categorical=self.categorical + other.categorical,
            ignore_columns=self.ignore_columns + other.ignore_columns,
            decimal=self.decimal or other.decimal,
            missing=self.missing or other.missing,
            exclude=self.exclude + other.exclude,
            embed=self.embed or other.embed,
        )


class FixableError(InputError):
    def __init__(self, message: str, fix: Fix | None = None) -> None:
        super().__init__(message)
        self.fix = fix or Fix()


class UnlabelledError(FixableError):
    """Some rows have no label."""

    def __init__(self, message: str, rows: tuple[int, ...] = ()) -> None:
        super().__init__(message, Fix(missing="drop"))
        self.rows = rows
