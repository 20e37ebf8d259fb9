"""The reference is whole and fresh, and the manual's links and options exist."""

import inspect
import re

import pytest

import wiggleroom as wr
from tests import reference
from tests.compatibility import surface
from tests.manual.commands_page import commands
from tests.manual.pages import PAGES, README, ROOT
from tests.manual.python_page import members, public_names
from wiggleroom.cleaning.summary import DropSummary
from wiggleroom.results.schema import record_keys, summary_keys
from wiggleroom.topics import sections


def flags():
    return {flag for command in commands().values() for option in command.params for flag in option.opts}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / file).resolve() if file else page, anchor


def listed_in_results(*headings):
    """The names that these sections of the reference of results put in backticks."""
    parts = re.split(r"^## (.+)$", prose(reference.FOLDER / "results.md"), flags=re.M)
    text = dict(zip(parts[1::2], parts[2::2], strict=True))
    return {name for heading in headings for name in re.findall(r"`(\w+)`", text[heading])}


@pytest.mark.parametrize("name", reference.GENERATED)
def test_a_generated_page_is_fresh(name):
    assert (reference.FOLDER / name).read_text("utf-8") == reference.GENERATED[name](), "run python -m tests.reference"


def test_every_key_and_option_has_a_meaning():
    assert [key.path for key in summary_keys(sections()) if not key.meaning] == []
    assert [option.name for command in commands().values() for option in command.params if not option.help] == []


def test_every_public_name_and_keyword_is_explained():
    typed = flags()
    for _, values, _ in public_names():
        for name, value in values.items():
            assert not callable(value) or value.__doc__, name
            for member, function in members(value).items() if inspect.isclass(value) else ():
                assert function.__doc__, f"{name}.{member}"
            parameters = inspect.signature(value).parameters.values() if hasattr(value, "__wrapped__") else ()
            for keyword in (one.name for one in parameters if one.kind is one.KEYWORD_ONLY):
                flag = keyword.replace("_", "-")
                assert {f"--{flag}", f"--no-{flag}"} & typed or f"`{keyword}`" in value.__doc__, f"{name}: {keyword}"


def test_every_column_is_listed():
    pytest.importorskip("torch")
    result = surface.everything(studies=())
    bright = {"bright": lambda x: (x.reshape(len(x), -1).mean(1) > 0.45).astype(int)}
    wr.probe(result, bright, epsilon="linf:8/255", baseline="linear", force=True, quiet=True)
    for table in result.probes.values():
        assert {re.sub(r"_\d+$", "_N", column) for column in table} <= listed_in_results("Probes")
    assert set(result.samples) <= listed_in_results("Samples")
    assert set(result.against) <= listed_in_results("Samples", "Held-out samples")
    assert set(result.suspects) <= listed_in_results("Samples", "Suspects")
    drop_keys = {part for key in record_keys(DropSummary, "N") for part in key.path.split(".")} - {"N", "NAME"}
    assert {*wr.clean(result, duplicates=True, quiet=True), *drop_keys} <= listed_in_results("Drops")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_places_and_options_that_exist(page):
    for target, anchor in links(page):
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{target}#{anchor}"
    assert set(re.findall(r"`(--[a-z-]+)", prose(page))) <= flags() | {"--help", "--version"}


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES} - {target for target, _ in links(README)} <= {README.resolve()}


def test_the_code_names_only_pages_that_exist():
    for source in (path for folder in ("src", "benchmarks", "examples") for path in (ROOT / folder).rglob("*.py")):
        for page in re.findall(r"docs/[\w/-]+\.md", source.read_text("utf-8")):
            assert (ROOT / page).exists(), f"{source.name}: {page}"
