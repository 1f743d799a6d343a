"""Tests that the documentation's links resolve, and that the index lists every page."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

PROJECT_ROOT = Path(__file__).resolve().parents[2]
INDEX_PAGE = PROJECT_ROOT / "docs" / "README.md"
MANUAL_PAGES = sorted(INDEX_PAGE.parent.rglob("*.md"))
PAGES = [*sorted(PROJECT_ROOT.glob("*.md")), *MANUAL_PAGES]


def parse_markdown(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def iter_relative_links(page):
    """Yield the target path and the anchor of each relative link and image in `page`."""
    for token in (child for block in parse_markdown(page) for child in block.children or ()):
        address = urlsplit(token.attrGet("href") or token.attrGet("src") or "")
        if (address.path or address.fragment) and not address.scheme:
            file = page.parent / unquote(address.path) if address.path else page
            yield file.resolve(), unquote(address.fragment)


def extract_anchors(page):
    """Return the anchor of each heading in `page`: lower case, no punctuation, hyphenated."""
    blocks = parse_markdown(page)
    titles = (
        blocks[index + 1] for index, block in enumerate(blocks) if block.type == "heading_open"
    )
    texts = ("".join(child.content for child in title.children) for title in titles)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT_ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in iter_relative_links(page)
        if not file.exists() or (anchor and anchor not in extract_anchors(file))
    ]
    assert broken == []


def test_index_links_to_every_manual_page():
    linked_pages = {file for file, _ in iter_relative_links(INDEX_PAGE)}
    assert set(MANUAL_PAGES) - linked_pages == {INDEX_PAGE}
