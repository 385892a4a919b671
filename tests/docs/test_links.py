"""Relative links, anchors and references from source files to the manual."""

import re

import pytest

from helpers import ROOT
from support.doc_examples import PAGES, read_prose

SOURCE_DIRECTORIES = ("sim", "hardware", "deploy", "training", "cli", "ros2_ws/src", "benchmarks")


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_relative_links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", read_prose(page)) if "://" not in link]


def is_valid_link(link, source_path):
    path, _, anchor = link.partition("#")
    target = source_path.parent / path if path else source_path
    return target.exists() and (not anchor or anchor in find_anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_relative_links_and_anchors_exist(page):
    assert [link for link in find_relative_links(page) if not is_valid_link(link, page)] == []


def test_source_references_to_manual_exist():
    paths = [ROOT / "compose.yaml"]
    for directory in SOURCE_DIRECTORIES:
        paths += [*(ROOT / directory).rglob("*.py"), *(ROOT / directory).rglob("*.yaml")]
    references = {
        reference
        for path in paths
        for reference in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())
    }
    assert references
    assert [link for link in references if not is_valid_link(link, ROOT / "README.md")] == []


def test_readme_links_to_every_page():
    linked_pages = {ROOT / link for link in find_relative_links(ROOT / "README.md")}
    assert set((ROOT / "docs").glob("*.md")) <= linked_pages
