"""What folders of formats 1 and 2 say of their data, in today's form."""

from __future__ import annotations

import re

from wiggleroom._core.notes import Note, note
from wiggleroom._core.types import Json

_DIVIDED = re.compile(r"Values are divided by (.+)\.")


def migrated_description(details: Json) -> Json:
    """Of the entry `data` or `held-out`. One whose files were lost has none."""
    if not details:
        return details
    transform, source = details["transform"], details["source"]
    changes: Json = {}
    if transform["options"].get("embed") is not None and transform["options"].get("text_column") is None:
        # Those releases chose one column of text, where today's rule may choose several.
        is_text = (transform.get("embedding") or {}).get("inputs") == "texts"
        changes["text_column"] = transform.get("columns", []) if is_text else []
    return details | {
        "notes": [_note(text, transform["options"].get("scale")).as_json() for text in details["notes"]],
        "transform": transform | {"options": transform["options"] | changes},
        "source": source and source | {"options": source["options"] | changes},
    }


def _note(text: str, scale: float | None) -> Note:
    """Without --scale, only the words held the divisor."""
    divided = _DIVIDED.fullmatch(text)
    return note("divided", text, divisor=scale or float(divided[1])) if divided else note("", text)
