"""Renders a page's text in minimal markup, like that of a small site, an export or a fragment.

Nearly all labelled pages are from large sites. Without this augmentation, the model would find no
content in a page that has no wrapper elements or classes.
"""

from html import escape
from itertools import groupby

import numpy as np

from stream_gate.inference.html import tags
from stream_gate.inference.html.parser import ParsedPage, get_block_texts
from stream_gate.inference.model_parts import Floats

_TAG_BY_FLAG = {
    tags.PRE: "pre",
    tags.HEADLINE: "h1",
    tags.HEADING: "h2",
    tags.CELL: "td",
    tags.ITEM: "li",
    tags.QUOTE: "blockquote",
}
_CONTENT_WRAPPERS = ("", "", "div", "main", "article", "main article", "div div", "table tr td")
_HEADER_WRAPPERS = ("nav", "header", "div", "table tr td", "")
_FOOTER_WRAPPERS = ("footer", "footer", "div", "table tr td", "")
_MAX_CONTENT_BLOCKS, _MAX_BOILERPLATE_BLOCKS = 60, 25
_CELLS_PER_ROW = 3


def render_plain_html(
    page: ParsedPage, labels: Floats, rng: np.random.Generator
) -> tuple[str, str]:
    """Return HTML for the first content blocks of `page`, and the text of those blocks.

    The HTML randomly includes some of the page's boilerplate.
    """
    content_rows = np.flatnonzero(labels >= 0.5)[: int(_MAX_CONTENT_BLOCKS ** rng.uniform(0.25, 1))]
    texts = get_block_texts(page, page.blocks)
    flags = page.elements["flags"][page.blocks["element"]]
    is_link = page.blocks["linked"] * 2 > page.blocks["end"] - page.blocks["start"]
    # In minimal markup, this content would be indistinguishable from a menu.
    if is_link[content_rows].sum() * 2 >= len(content_rows):
        return "", ""

    def render_blocks(rows: np.ndarray, wrappers: str) -> str:
        parts = []
        for tag, run in groupby(rows.tolist(), lambda row: _get_tag_name(flags[row])):
            items = [
                _wrap_in_tags(
                    f"{tag} {'a' * int(is_link[block_index])}", escape(texts[block_index])
                )
                for block_index in run
            ]
            if tag == "td":
                starts = range(0, len(items), _CELLS_PER_ROW)
                items = [
                    _wrap_in_tags("tr", "".join(items[start : start + _CELLS_PER_ROW]))
                    for start in starts
                ]
            parts.append(_wrap_in_tags({"td": "table", "li": "ul"}.get(tag, ""), "".join(items)))
        return _wrap_in_tags(wrappers, "".join(parts))

    body = render_blocks(content_rows, rng.choice(_CONTENT_WRAPPERS))
    boilerplate_rows = np.flatnonzero((labels == 0) & (flags & tags.TITLE == 0))
    if rng.random() < 0.6:
        header_count, footer_count = rng.integers(1, _MAX_BOILERPLATE_BLOCKS, 2)
        header_wrappers = rng.choice(_HEADER_WRAPPERS)
        footer_wrappers = rng.choice(_FOOTER_WRAPPERS)
        body = (
            render_blocks(
                boilerplate_rows[boilerplate_rows < content_rows[0]][:header_count], header_wrappers
            )
            + body
        )
        body += render_blocks(
            boilerplate_rows[boilerplate_rows > content_rows[-1]][-footer_count:], footer_wrappers
        )
    if rng.random() < 0.8:
        title = _wrap_in_tags("title", escape(texts[0])) if flags[0] & tags.TITLE else ""
        body = title + _wrap_in_tags("body", body)
    return body, "\n".join(texts[row] for row in content_rows)


def _get_tag_name(flags: int) -> str:
    return next((tag for flag, tag in _TAG_BY_FLAG.items() if flags & flag), "p")


def _wrap_in_tags(tag_names: str, markup: str) -> str:
    for tag_name in reversed(tag_names.split()):
        markup = f"<{tag_name}{' href=/' * (tag_name == 'a')}>{markup}</{tag_name}>"
    return markup
