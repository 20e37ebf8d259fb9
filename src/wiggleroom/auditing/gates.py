"""`--require`: conditions on summary keys."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

from wiggleroom._core.errors import InputError, RequirementError
from wiggleroom._core.exact import typed
from wiggleroom._core.types import Json

_WORDS = {"inf": math.inf, "true": 1.0, "false": 0.0}


class Gate(NamedTuple):
    key: str
    sign: str
    limit: float
    text: str

    def failure(self, summary: Json) -> str | None:
        value = _look_up(summary, self.key)
        value = math.inf if value == "inf" else value
        if not isinstance(value, int | float):
            return f"{self.text} failed: {self.key} is absent, undefined or not a number."
        passed = value >= self.limit if self.sign == ">=" else value <= self.limit
        return None if passed else f"{self.text} failed: {self.key} is {value}."


def parse_gates(specs: Any) -> list[Gate]:
    gates = []
    for text in [specs] if isinstance(specs, str) else specs or ():
        match = re.fullmatch(r"\s*(.+?)\s*([<>]=)\s*(\S+)\s*", str(text))
        if not match:
            raise InputError(f"--require takes 'KEY>=VALUE' or 'KEY<=VALUE', in quotes in a shell, not {text!r}.")
        word = match[3].lower()
        limit = _WORDS[word] if word in _WORDS else float(typed(word, "The value of --require"))
        gates.append(Gate(match[1], match[2], limit, text))
    return gates


def enforce(gates: list[Gate], summary: Json, result: Any) -> None:
    if failures := [failure for gate in gates if (failure := gate.failure(summary))]:
        raise RequirementError("\n".join(f"Requirement {failure}" for failure in failures), result)


def _look_up(node: Any, key: str) -> Any:
    """A name may itself hold dots, as a class or a model may."""
    children = node if isinstance(node, dict) else dict(enumerate(node)) if isinstance(node, list) else {}
    for name in sorted(children, key=lambda name: -len(str(name))):
        if key == str(name):
            return children[name]
        if key.startswith(f"{name}."):
            return _look_up(children[name], key.removeprefix(f"{name}."))
    return None
