"""Numbers as words for people."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import pandas as pd

from wiggleroom._core.errors import counted
from wiggleroom._core.terminal import printable
from wiggleroom.data.columns.free_text import excerpt
from wiggleroom.results.schema import DataSummary

NORMS = {"l2": "L2", "linf": "L∞"}
_MOST_LETTERS = 60
_MOST_QUOTED = 44
_MOST_NAMED = 40
_SHORT_NAME = 20


class Statement(NamedTuple):
    topic: str
    text: str
    kind: str = ""  # exact, bound or estimate


def number(value: float | None, rounding: Callable[[Decimal], int] = round) -> str:
    """To four digits. A bound stays one if it is rounded with `math.floor` or `math.ceil`."""
    if value is None or math.isnan(value):
        return "undefined"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    return f"{value:,}" if isinstance(value, int) else f"{_rounded(value, 4, rounding):.4g}"


def _rounded(value: float, digits: int, rounding: Callable[[Decimal], int]) -> float:
    exact = Decimal(f"{value:.12g}")
    unit = Decimal(10) ** (exact.adjusted() + 1 - digits)
    return float(rounding(exact / unit) * unit)


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% what is not."""
    if share is None or math.isnan(share):
        return "undefined"
    if 0 < share < 0.00005:
        return "under 0.01%"
    if 0.99995 < share < 1:
        return "over 99.99%"
    if 0 < min(share, 1 - share) < 0.01:
        return f"{share:.2%}"
    return f"{share:.1%}".replace(".0%", "%")


def rough_number(value: float, rounding: Callable[[Decimal], int] = round) -> str:
    """To two digits."""
    if not value or not math.isfinite(value):
        return number(float(value))
    rounded = _rounded(value, 2, rounding)
    return f"{rounded:,.0f}" if 100 <= rounded < 1e9 else f"{rounded:g}"


def rough_percent(share: float, rounding: Callable[[Decimal], int] = round) -> str:
    """In whole points, and in tenths near the ends. Only rounding a bound up or down gives 0% or 100% for less."""
    points = Decimal(f"{100 * share:.9f}")
    unit = Decimal(1) if 2 <= points <= 99 else Decimal("0.1")
    rounded = rounding(points / unit) * unit
    if rounding is round and rounded in (0, 100) and rounded != points:
        return "over 99.9%" if rounded else "under 0.1%"
    return f"{float(rounded):g}%"


def at_least(share: float) -> str:
    """A lower bound, rounded so that it stays one, and alike wherever it stands."""
    return rough_percent(share, math.floor)


def at_most(share: float) -> str:
    return rough_percent(share, math.ceil)


def between(interval: tuple[float, float]) -> str:
    return f"{at_least(interval[0])} to {at_most(interval[1])}"


def in_steps(count: float | None) -> str:
    return f"{number(count)} {'step' if count == 1 else 'steps'}"


def joined(items: Sequence[str], last: str = "and") -> str:
    """'a, b and c'."""
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def shortened(name: str, most: int = _MOST_NAMED) -> str:
    """Without its middle, since long names often differ only at one end."""
    name = printable(name)
    head = (most - 1) // 2
    return name if len(name) <= most else f"{name[:head]}…{name[head + 1 - most :]}"


def told_apart(names: Sequence[str], most: int) -> list[str]:
    """Shortened, and no two alike. Long names first lose words with which they all begin."""
    if len(names) > 1 and max(map(len, names)) > most:
        word_starts = (gap.end() for gap in re.finditer(r"[ _/.:>-]+", min(names, key=len)[:-1]))
        shared = [0, *(at for at in word_starts if len({name[:at] for name in names}) == 1)]
        longest = max(map(len, names))
        start = next((at for at in shared if longest - at < min(most, _SHORT_NAME)), shared[-1])
        names = [f"…{name[start:]}" if start > 1 else name for name in names]
    shown = [shortened(name, most) for name in names]
    for places in _alike(shown):
        columns = enumerate(zip(*(names[place] for place in places), strict=False))
        start = next((at for at, letters in columns if len(set(letters)) > 1), 0)
        head = most // 3
        for place in places:
            name = names[place]
            if len(name) > most and start > head:
                cut = printable(f"{name[:head]}…{name[max(head, start - head // 2) :]}")
                shown[place] = cut if len(cut) <= most else f"{cut[: most - 1]}…"
    for count, place in enumerate((place for places in _alike(shown) for place in places), 1):
        shown[place] = f"{shown[place][: most - len(f'…#{count}')].rstrip('…')}…#{count}"
    return shown


def _alike(names: Sequence[str]) -> list[list[int]]:
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[name].append(place)
    return [group for group in places.values() if len(group) > 1]


def among_its_kind(name: str, names: Iterable[str]) -> str:
    every = list(dict.fromkeys([*names, name]))
    return told_apart(every, _MOST_NAMED)[every.index(name)]


def class_called(label: str, data: DataSummary) -> str:
    names = {one: (data.class_names or {}).get(one, one) for one in (*data.class_sizes, label)}
    return told_apart(list(names.values()), _MOST_NAMED)[list(names).index(label)]


def sample_called(samples: pd.DataFrame, row: int, *, with_text: bool = True, held_out: bool = False) -> str:
    """By its file name or id, or else its row, and with the start of its text."""
    sample = samples.iloc[row]
    name = shortened(sample["id"])
    if name.isdigit():
        name = f"row {row}" if name == str(row) else f"id {name}"
    elif name != sample["id"]:  # Another may be shortened alike.
        name += f" (row {row})"
    if held_out:
        name = f"test {name}" if sample["id"].isdigit() else f"test sample {name}"
    shown = sample.get("shown")
    text = " ".join(printable(shown).split()) if with_text and isinstance(shown, str) else ""
    return f'"{excerpt(text, _MOST_QUOTED)}" ({name})' if text else name


def typed_radius(norm: str, value: float, data: DataSummary) -> str:
    """As --epsilon takes it: l2:0.5, or linf:8/255."""
    levels = value * 255
    if norm == "linf" and data.scale == 255 and value and math.isclose(levels, round(levels)):
        return f"linf:{round(levels)}/255"
    return f"{norm}:{value:.4g}"


def radius(norm: str, value: float, data: DataSummary, rounding: Callable[[Decimal], int] = round) -> str:
    """An L∞ radius on 8-bit images is also given in levels."""
    if norm == "linf" and data.scale == 255 and value:
        return f"{number(value, rounding)} ({number(value * 255.0, rounding)}/255)"
    return number(value, rounding)


def sample_named(samples: pd.DataFrame, row: int) -> str:
    """A row's number, with its file name or id and the start of its text: '7 (cat/a.jpg)'."""
    sample = samples.iloc[row]
    names = [] if sample["id"] == str(row) else [sample["id"]]
    shown = sample.get("shown")
    if isinstance(shown, str) and (text := " ".join(shown.split())):
        names.append(f'"{excerpt(text, _MOST_LETTERS)}"')
    return f"{row} ({': '.join(names)})" if names else str(row)


def features_of(data: DataSummary) -> str:
    if found := data.embedding:
        return f"embeddings of the {found.inputs} by {found.model}: {counted(found.features, 'feature')}, of length 1"
    shape = f"arrays of {'×'.join(map(str, data.shape))}" if len(data.shape) > 1 else counted(data.shape[0], "feature")
    low, high = data.range
    return f"{shape}, values in [{number(low)}, {number(high)}]"
