"""The look that all figures share. They are built without pyplot, so no global state changes."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

from wiggleroom._core.types import Array

BLUE, ORANGE, GREEN, GREY = "#1f6fb2", "#d9720f", "#2a8c5a", "#6b7280"
PALETTE = (BLUE, ORANGE, GREEN, "#c0392b", "#7d55b0", "#8c5a3c", "#d45fa5", GREY, "#9a9a1c", "#1aa5b5")
BELOW = {"loc": "upper center", "bbox_to_anchor": (0.45, -0.2), "ncols": 2}  # a legend that covers no curve
_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.prop_cycle": cycler(color=PALETTE),
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "text.parse_math": False,  # Labels from the data stay text.
    "text.usetex": False,
    "svg.hashsalt": "wiggleroom",
}


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def canvas(title: str, x: str, y: str, height: float = 3.3) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.8, height), layout="constrained")
    axes = figure.add_subplot()
    axes.set(title=title, xlabel=x, ylabel=y)
    return figure, axes


def in_percent(axes: Any) -> None:
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
    axes.grid(alpha=0.25)


def short(label: str, most: int = 16) -> str:
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= most else label[: most - 1] + "…"


def legend(axes: Any, **options: Any) -> None:
    """With every label, also those that start with an underscore, which Matplotlib would hide."""
    handles = [
        artist
        for artist in (*axes.collections, *axes.patches, *axes.lines)
        if not re.fullmatch(r"(_child\d+)?", artist.get_label() or "")
    ]
    axes.legend(handles, [f" {handle.get_label()}" for handle in handles], **options)


def heat_map(
    title: str, values: Array, rows: Sequence[str], columns: Sequence[str], colours: str, axis_names: tuple[str, str]
) -> Figure:
    figure, axes = canvas(title, *axis_names, height=4.2)
    image = axes.imshow(np.ma.masked_invalid(values), cmap=colours, aspect="auto", interpolation="nearest")
    figure.colorbar(image, shrink=0.8)
    size = 8.5 if len(rows) <= 12 else 6.5
    axes.set_xticks(range(len(columns)), [short(name, 12) for name in columns], fontsize=size)
    axes.set_yticks(range(len(rows)), [short(name, 14) for name in rows], fontsize=size)
    if max(map(len, columns)) > 2:
        axes.tick_params(axis="x", rotation=90)
    return figure


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def figure_address(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return _address("svg+xml", file.getvalue())


def picture_address(pixels: Array) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
    return _address("png", file.getvalue())
