"""The reading options as a `Source` or a `Transform` holds them: strict JSON, each option in one form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.records import strict_dict
from wiggleroom._core.types import Json
from wiggleroom.data.labels import label_text
from wiggleroom.data.reading import Reading
from wiggleroom.options.reading import Embed, ReadingOptions, Stored, function_title

_NAMES = tuple(option.name for option in fields(ReadingOptions))
_NOT_INHERITED = ("labels", "split", "sheet", "exclude")
_LATER = ("rename_labels", "embed", "text_column", "device")  # stored only where they bear on the data


def inherited_options(reading: Reading) -> Json:
    """For a `Transform`: the options that held-out data takes over."""
    options = _in_one_form(reading)
    return strict_dict({name: value for name, value in options.items() if name not in _NOT_INHERITED})


def source_options(reading: Reading, labels_path: str | None, excluded_rows: list[int]) -> Json:
    """For a `Source`: all the options, in a form that needs neither the working folder nor a file of exclusions."""
    return strict_dict(_in_one_form(reading) | {"labels": labels_path, "exclude": excluded_rows})


def options_from(stored: Json) -> ReadingOptions:
    """The options that a `Source` or a `Transform` holds. One that is None takes its default.

    Only releases that embedded one column stored None for the columns of text. Now that is an empty list.
    """
    unknown = sorted(set(stored) - set(_NAMES))
    if unknown:
        raise InputError(f"Unknown option {listing(unknown)}. The reading options are {listing(_NAMES, 99)}.")
    if stored.get("embed") is not None and stored.get("text_column") in (None, []):
        stored = stored | {"text_column": Stored.ONE_TEXT_COLUMN if stored.get("text_column") is None else None}
    return ReadingOptions(**{name: value for name, value in stored.items() if value is not None})


def _stored_encoder(embed: Embed) -> str:
    if callable(embed):
        return function_title(embed)
    name = str(embed)
    path = Path(name).expanduser()
    is_local = name != "auto" and (path.is_dir() or ".py:" in name)
    return str(path.absolute()) if is_local else name


def _in_one_form(reading: Reading) -> dict[str, object]:
    options = reading.options
    as_given: dict[str, object] = {name: getattr(options, name) for name in _NAMES if name not in _LATER}
    if options.embed is not None:
        names = None if options.text_column is Stored.ONE_TEXT_COLUMN else options.text_columns
        as_given |= {"embed": _stored_encoder(options.embed), "text_column": names}
    if renames := options.renames:  # Otherwise left out, so that versions without the option can read the result.
        as_given["rename_labels"] = (
            {label_text(old): label_text(new) for old, new in renames.items()}
            if isinstance(renames, Mapping)
            else renames
        )
    return as_given | {
        "shape": options.sample_shape,
        "size": options.image_size,
        "scale": options.divisor,
        "label_column": reading.label_column,
        "id_column": reading.id_column,
        "show_column": reading.show_column,
        "ignore_columns": reading.ignore_columns,
        "categorical": reading.categorical,
    }
