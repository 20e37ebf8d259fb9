"""Heat maps whose labels stay readable, however many the classes and however long their names."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from wiggleroom._core.types import Array
from wiggleroom.report.drawing import WIDTH, canvas, text_width
from wiggleroom.report.wording import told_apart

MOST_MAPPED = 16
_HEIGHT = 4.2  # inches
_FONT_SIZE = 9
_NO_VALUE = "#9ca3af80"  # Grey on light and on dark paper, and unlike either end of the scale.
_MOST_WRITTEN = 6
_WIDEST_ROW = 1.5  # inches, of a label
_WIDEST_COLUMN = 0.85


def heat_map(
    title: str, values: Array, rows: Sequence[str], columns: Sequence[str], colours: str, axis_names: tuple[str, str]
) -> Figure:
    """Where long names stand on both axes, the rows give each a letter, and the columns go by that."""
    figure, axes = canvas(title, *axis_names, height=_HEIGHT)
    scale = colormaps[colours].with_extremes(bad=_NO_VALUE)
    image = axes.imshow(np.ma.masked_invalid(values), cmap=scale, aspect="auto", interpolation="nearest")
    row_labels, column_labels = _fitted(rows, _WIDEST_ROW), _fitted(columns, _WIDEST_COLUMN)
    if list(rows) == list(columns) and column_labels != list(columns) and len(rows) <= len(ascii_uppercase):
        column_labels = list(ascii_uppercase[: len(rows)])
        row_labels = [f"{name} · {letter}" for name, letter in zip(row_labels, column_labels, strict=True)]
    row_width, column_width = (text_width(labels, _FONT_SIZE) for labels in (row_labels, column_labels))
    left = row_width + (0.42 if axis_names[1] else 0.2)
    is_upright = column_width * len(columns) < 0.72 * (WIDTH - left)
    bottom = (0.15 if is_upright else column_width) + (0.42 if axis_names[0] else 0.2)
    figure.subplots_adjust(left=left / WIDTH, bottom=bottom / _HEIGHT, right=0.94)
    figure.colorbar(image, shrink=0.8, fraction=0.1, pad=0.04)
    axes.set_xticks(range(len(columns)), column_labels, fontsize=_FONT_SIZE, rotation=0 if is_upright else 90)
    axes.set_yticks(range(len(rows)), row_labels, fontsize=_FONT_SIZE)
    return figure


def _fitted(names: Sequence[str], inches: float) -> list[str]:
    for most in range(28, 5, -2):
        labels = told_apart(names, most)
        if text_width(labels, _FONT_SIZE) <= inches:
            break
    return labels


def class_map(title: str, values: Array, names: Sequence[str], colours: str, axis_names: tuple[str, str]) -> Figure:
    """Of pairs of classes. Where there is room, each cell shows its value."""
    figure = heat_map(title, values, names, names, colours, axis_names)
    axes = figure.axes[0]
    if len(names) <= _MOST_WRITTEN:
        shades = axes.images[0].to_rgba(np.ma.masked_invalid(values))[..., :3].mean(axis=2)
        for row, column in np.argwhere(np.isfinite(values)):
            colour = "white" if shades[row, column] < 0.45 else "black"
            axes.text(column, row, f"{values[row, column]:.3g}", ha="center", va="center", color=colour)
    return figure
