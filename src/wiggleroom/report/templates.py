"""The HTML templates, which escape all that they are given."""

from __future__ import annotations

import re

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape


def template(name: str) -> Template:
    templates = Environment(
        loader=PackageLoader("wiggleroom.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"whole_flags": _whole_flags, "path": _path}
    return templates.get_template(name)


def _whole_flags(text: str) -> Markup:
    """A browser would break --epsilon after its hyphens."""
    return Markup(re.sub(r"--[a-z][a-z-]{,24}", r'<span class="flag">\g<0></span>', str(escape(text))))


def _path(text: str) -> Markup:
    """It may break after a slash."""
    return Markup("/<wbr>").join(text.split("/"))
