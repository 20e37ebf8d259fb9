"""A figure as the page holds it: an SVG that follows the reader's colour scheme, or a sentence if it is empty."""

from __future__ import annotations

import io
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wiggleroom.report.drawing import INK, PALETTE, PAPER, data_address

_DARK_PALETTE = (
    "#5fa8ec",
    "#f29a44",
    "#52c08a",
    "#f07a6e",
    "#b291e3",
    "#c9956f",
    "#ee8fc6",
    "#9da8b6",
    "#c6c64a",
    "#4ccad9",
)
_IN_THE_DARK = {PAPER: "#14181e", INK: "#e3e7ed", **dict(zip(PALETTE, _DARK_PALETTE, strict=True))}
_DOTS_PER_INCH = 100


class Chart(NamedTuple):
    name: str
    words: str  # its title, or the sentence that stands in its place
    address: str | None = None
    width: int = 0
    height: int = 0


def chart(name: str, figure: Figure) -> Chart:
    title = figure.axes[0].get_title("left")
    if figure.get_label():
        return Chart(name, str(figure.get_label()))
    if not _has_marks(figure.axes[0]):
        return Chart(name, f"{title}: there are no values to draw.")
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    width, height = (round(_DOTS_PER_INCH * inches) for inches in figure.get_size_inches())
    return Chart(name, title, data_address("svg+xml", _with_dark_scheme(file.getvalue()).encode()), width, height)


def _has_marks(axes: Axes) -> bool:
    drawn = (line.get_xydata() for line in axes.lines)
    return bool(axes.images or axes.patches or axes.collections) or any(
        np.isfinite(points).all(axis=1).any() for points in drawn
    )


def _with_dark_scheme(svg: str) -> str:
    swaps = [(part, light, dark) for light, dark in _IN_THE_DARK.items() for part in ("fill", "stroke")]
    swaps.append(("stroke", "#000000", _IN_THE_DARK[INK]))  # Black text stays: it stands on a heat map's colours.
    rules = "".join(
        f'[style*="{part}: {light}"]{{{part}:{dark}!important}}' for part, light, dark in swaps if light in svg
    )
    return svg.replace("</style>", f"@media (prefers-color-scheme: dark){{{rules}}}</style>", 1)
