"""The look that all figures share. They are built without pyplot, so no global state changes."""

from __future__ import annotations

import base64
import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike
from PIL import Image

from wiggleroom._core.types import Array

BLUE = "#1f6fb2"
ORANGE = "#d9720f"
GREEN = "#2a8c5a"
GREY = "#6b7280"
PALETTE = (BLUE, ORANGE, GREEN, "#c0392b", "#7d55b0", "#8c5a3c", "#d45fa5", GREY, "#9a9a1c", "#1aa5b5")
_WIDTH = 4.8  # inches; a letter's is for each point of its size
_LETTER = 0.009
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
    "svg.fonttype": "none",  # The browser has the letters of every script.
    "svg.hashsalt": "wiggleroom",
}


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def canvas(title: str, x: str, y: str, height: float = 3.3) -> tuple[Figure, Axes]:
    # Fixed margins, since a layout engine draws each figure twice.
    figure = Figure(figsize=(_WIDTH, height))
    figure.subplots_adjust(left=0.16, right=0.97, top=1 - 0.3 / height, bottom=0.52 / height)
    axes = figure.add_subplot()
    axes.set(title=title, xlabel=x, ylabel=y)
    return figure, axes


def in_percent(axes: Axes) -> None:
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
    axes.grid(alpha=0.25)


def short(label: str, most: int = 16) -> str:
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= most else label[: most - 1] + "…"


def legend(axes: Axes, loc: Literal["below", "lower right", "upper right"]) -> None:
    """With every label, also those that start with an underscore, which Matplotlib would hide."""
    artists = (*axes.collections, *axes.patches, *axes.lines)
    handles = [artist for artist in artists if not re.fullmatch(r"(_child\d+)?", str(artist.get_label() or ""))]
    labels = [f" {handle.get_label()}" for handle in handles]
    if loc != "below":
        axes.legend(handles, labels, loc=loc)
        return
    height = axes.figure.bbox.height / axes.figure.dpi
    axes.figure.subplots_adjust(bottom=(0.62 + 0.19 * math.ceil(len(handles) / 2)) / height)
    axes.legend(
        handles, labels, loc="lower center", ncols=2, bbox_to_anchor=(0.53, 0), bbox_transform=axes.figure.transFigure
    )


def density(axes: Axes, series: Mapping[str, ArrayLike], edges: Array | None = None) -> None:
    """Histograms of the finite values, each with an area of 1."""
    floats = {name: np.asarray(values, float) for name, values in series.items()}
    finite = {name: values[np.isfinite(values)] for name, values in floats.items()}
    if edges is None:
        right = max((np.quantile(values, 0.998) for values in finite.values() if len(values)), default=1)
        edges = np.linspace(0, 1.02 * right or 1, 61)
    for number, (name, values) in enumerate(finite.items()):
        heights = np.histogram(values, edges)[0] / max(len(values), 1) / np.diff(edges)
        axes.stairs(heights, edges, fill=True, alpha=0.15, color=f"C{number}")
        axes.stairs(heights, edges, color=f"C{number}", linewidth=1.4, label=name)
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    legend(axes, loc="upper right")


def heat_map(
    title: str, values: Array, rows: Sequence[str], columns: Sequence[str], colours: str, axis_names: tuple[str, str]
) -> Figure:
    figure, axes = canvas(title, *axis_names, height=4.2)
    image = axes.imshow(np.ma.masked_invalid(values), cmap=colours, aspect="auto", interpolation="nearest")
    size = 8.5 if len(rows) <= 12 else 6.5
    left, bottom = (0.5 + _LETTER * size * min(max(map(len, names)), 14) for names in (rows, columns))
    figure.subplots_adjust(left=left / _WIDTH, bottom=bottom / 4.2)
    figure.colorbar(image, shrink=0.8)
    axes.set_xticks(range(len(columns)), [short(name, 14) for name in columns], fontsize=size)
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
