import re

from tests import reference
from wiggleroom.auditing.parts import sections
from wiggleroom.results.schema.keys import summary_keys

ROOT = reference.PAGE.parents[1]


def test_the_page_of_keys_is_that_of_the_records():
    assert reference.PAGE.read_text("utf-8") == reference.summary_page(), "run python -m tests.reference"
    assert [key.path for key in summary_keys(sections()) if not key.meaning] == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {file}#{anchor}"
