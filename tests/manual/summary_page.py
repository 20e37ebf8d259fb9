"""The reference of summary keys, from the records."""

from wiggleroom.results.schema import summary_keys
from wiggleroom.topics import sections

_OPENING = """# Summary keys

The summary is `summary.json`, `result.summary`, and what `--json` prints. It is strict JSON at full precision.
Infinity is `"inf"`, an undefined value is `null`, and what was not computed is absent. Sample numbers are input rows,
and labels are text. A [gate](commands.md#gates) takes any key that holds a number.

In a key, `N` stands for a position in a list, from 0, and `NAME` for a class, a model or a condition. The
[glossary](../glossary.md#the-papers-symbols) has the symbols. This page is written from the code's records by
`python -m tests.reference`.
"""


def summary_page():
    """A record's keys are listed where it first stands. Later places point there."""
    first_place = {section: section.place for section in sections()}
    tables, repeated = {}, None
    for key in summary_keys(sections()):
        if repeated and key.path.startswith(repeated):
            continue
        meaning = key.meaning
        if key.record and first_place.setdefault(key.record, key.path) != key.path:
            repeated = f"{key.path}."
            meaning += f" Keys as in `{first_place[key.record]}`."
        top = key.path.split(".")[0]
        heading = "others" if top in ("format_version", "notes") else top
        tables.setdefault(heading, []).append(f"| `{key.path}` | {meaning.strip()} |")
    return _OPENING + "".join(
        f"\n## {heading}\n\n| key | meaning |\n| --- | --- |\n" + "\n".join(rows) + "\n"
        for heading, rows in tables.items()
    )
