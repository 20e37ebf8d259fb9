"""Writes the generated pages of docs/reference/: `python -m tests.reference`."""

from tests.manual.commands_page import commands_page
from tests.manual.pages import ROOT
from tests.manual.python_page import python_page
from tests.manual.summary_page import summary_page

FOLDER = ROOT / "docs" / "reference"
GENERATED = {"commands.md": commands_page, "python.md": python_page, "summary.md": summary_page}

if __name__ == "__main__":
    for name, page in GENERATED.items():
        (FOLDER / name).write_text(page(), "utf-8")
