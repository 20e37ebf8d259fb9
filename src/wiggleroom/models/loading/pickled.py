"""Models saved with joblib or pickle. Loading one runs code."""

from __future__ import annotations

import warnings
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.data.raw import reading_as
from wiggleroom.models.loading.checkpoints import is_checkpoint

_SUFFIXES = {".joblib", ".jbl", ".pkl", ".pickle", ".sav"}


def is_pickled(path: Path) -> bool:
    """By its name, which may go on with that of a compression."""
    return not _SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes[-2:]) and not is_checkpoint(path)


def unpickled(path: Path) -> tuple[object, tuple[str, ...]]:
    """The model, and the notes on it."""
    import joblib
    from sklearn.exceptions import InconsistentVersionWarning

    with reading_as("a joblib or pickle file", path), warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model = joblib.load(path)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"{path} needs code that is not here: {error}. Install the versions that it was saved with or, for "
                "classes of your own, give --model NAME=file.py:factory, which imports them and loads the file."
            ) from error
    notes = ["Its file is a pickle, and loading one runs code: probe only those you trust."]
    for warning in (one.message for one in caught):
        if isinstance(warning, InconsistentVersionWarning):
            saved, here = warning.original_sklearn_version, warning.current_sklearn_version
            notes.append(f"It was saved with scikit-learn {saved}, and may answer otherwise with this {here}.")
    return model, tuple(dict.fromkeys(notes))
