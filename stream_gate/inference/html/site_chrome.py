"""Limits block removal to what the page's markup shows to be site chrome.

The model is trained on web sites. On an exported document or an e-mail, a low score only means that
a block is unfamiliar.
"""

import numpy as np

from stream_gate.inference.html import tags
from stream_gate.inference.html.block_features import WordCounts
from stream_gate.inference.html.parser import ParsedPage
from stream_gate.inference.html.tags import build_name_table, hash_name
from stream_gate.inference.html.tree import get_name_flags
from stream_gate.jit.decorators import callee, inline, to_signed
from stream_gate.text.scan import BoolArray

_CHROME_NAME_TABLE = build_name_table(
    {
        1: """banner breadcrumb breadcrumbs consent contentinfo cookie cookies footer header
            masthead menu nav navbar navigation newsletter related share sidebar social"""
    }
)
_LANDMARK_FLAGS = tags.NAV | tags.HEADER | tags.FOOTER | tags.ASIDE
_ADDRESS = hash_name("address")
_MAX_WORDS_PER_MENU_LINK = 5
# The number of menu links that show that a page has a menu, and that one without scripts is a site.
_MIN_MENU_LINKS, _MIN_SITE_LINKS = 3, 10
_MAX_PLACEHOLDER_WORDS = 30


@callee
def restore_blocks_without_evidence(
    page: ParsedPage, word_counts: WordCounts, is_selected: BoolArray
) -> None:
    """Select the unselected blocks for which there is no evidence that they are site chrome.

    On a full site, nothing is restored. On a page with a small menu or a dialog, only menus
    and the regions that are marked up as chrome stay unselected. Any other page is kept whole.
    """
    content_start, content_end = len(is_selected), 0
    for row in range(len(is_selected)):
        if is_selected[row]:
            content_start, content_end = min(content_start, row), row + 1
    menu_link_counts = np.zeros(len(is_selected), np.int64)
    menu_link_count = word_count = 0
    for row in range(len(is_selected)):
        if not content_start <= row < content_end:
            menu_link_counts[row] = _count_menu_links(page, row, word_counts[row])
        menu_link_count += menu_link_counts[row]
        word_count += word_counts[row]
    is_placeholder = not content_end and word_count <= _MAX_PLACEHOLDER_WORDS
    if page.elements[0].flags & tags.HAS_SCRIPT and (
        is_placeholder or menu_link_count >= _MIN_MENU_LINKS
    ):
        return

    in_region, evidence_count = _find_chrome_regions(page), 0
    for row, block in enumerate(page.blocks):
        # Links after the content may be a document's references, so they are not evidence.
        if in_region[block.element] or row < content_start:
            evidence_count += menu_link_counts[row]
        if in_region[block.element] and page.elements[block.element].flags & tags.CONTROL:
            evidence_count += _MIN_MENU_LINKS
    if evidence_count >= _MIN_MENU_LINKS and menu_link_count >= _MIN_SITE_LINKS:
        return
    for row, block in enumerate(page.blocks):
        is_chrome = evidence_count >= _MIN_MENU_LINKS and (
            in_region[block.element] or menu_link_counts[row] > 0
        )
        is_undisplayed = page.elements[block.element].flags & (tags.TITLE | tags.NOSCRIPT) != 0
        is_selected[row] |= not (is_chrome or is_undisplayed)


@inline
def _count_menu_links(page: ParsedPage, row: int, word_count: int) -> int:
    """Return the block's link count if it consists of short links to other pages, else 0."""
    block = page.blocks[row]
    element = page.elements[block.element]
    is_table_entry = (
        element.cell
        and not element.item
        and page.elements[page.elements[element.cell].parent].text_size
        and page.elements[element.cell].block_element == element.block_element
    )
    link_count = max(to_signed(block.links), 1)
    is_menu = (
        3 * block.linked >= 2 * (block.end - block.start)
        and word_count <= _MAX_WORDS_PER_MENU_LINK * link_count
        and not element.flags & tags.FRAGMENT_LINK
        and not is_table_entry
    )
    return link_count if is_menu else 0


@callee
def _find_chrome_regions(page: ParsedPage) -> BoolArray:
    """Return whether each element is in a landmark, or in an element that is named as chrome."""
    in_region = np.zeros(len(page.elements), np.bool_)
    for index, element in enumerate(page.elements):
        parent = page.elements[element.parent]
        is_landmark = element.flags & ~parent.flags & _LANDMARK_FLAGS and element.key != _ADDRESS
        # A wrapper of most of the text, such as `with-sidebar`, is not chrome whatever its name.
        is_named = 2 * element.text_size <= page.elements[0].text_size and get_name_flags(
            _CHROME_NAME_TABLE, page.names, element
        )
        in_region[index] = in_region[element.parent] or is_landmark != 0 or is_named != 0
    return in_region
