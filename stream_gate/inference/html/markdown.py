"""Renders the selected blocks as basic Markdown: headings, lists, quotes, code and table rows."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from stream_gate.inference.html import tags
from stream_gate.inference.html.inline_markup import has_markers, resolve_markers
from stream_gate.inference.html.outline import OUTLINE_COLUMN, build_outline
from stream_gate.inference.html.parser import ParsedPage
from stream_gate.inference.html.tables import assign_columns
from stream_gate.inference.html.tags import hash_name
from stream_gate.sensitive.scanner import ScannerConfig
from stream_gate.text.sanitizer import sanitize_text
from stream_gate.text.scan import BoolArray, Records

_HEADING_LEVELS = {hash_name(f"h{level}"): level for level in range(1, 7)}
_MAX_INDENT_LEVEL = 6
_MIN_BASE64_LENGTH = 60
_BACKTICKS_PATTERN = re.compile(r"`{3,}")
_ROMAN_DIGITS = {
    "m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10,
    "ix": 9, "v": 5, "iv": 4, "i": 1,
}  # fmt: skip
_MAX_ROMAN_NUMBER = 3999
# A spanning cell's text is repeated in each of its slots if it is no longer than this, until the
# repeats in a table are `_MAX_REPEAT_RATIO` times the size of its text.
_MAX_REPEATED_CHARS, _MAX_REPEAT_RATIO = 200, 20

# A text and its group key. Fragments with the same key are written on consecutive lines.
_Fragment = tuple[str, object]


def render_markdown(page: ParsedPage, is_selected: BoolArray) -> str:
    """Return the Markdown for the blocks of `page` where `is_selected` is true."""
    text_buffer, outline_rows, max_word_length = build_outline(page, is_selected)
    text = text_buffer.tobytes().decode(errors="ignore")
    texts = text.split("\0")[:-1]
    if has_markers(text):
        texts = [resolve_markers(text) if has_markers(text) else text for text in texts]
    parts, previous_group = [], None
    for text, group in _iter_fragments(
        page.elements, list(map(str.rstrip, texts)), outline_rows.tolist()
    ):
        parts += ["\n" if group == previous_group else "\n\n", text]
        previous_group = group
    text = "".join(parts[1:])
    # Parsing removed NULs and surrogates, so skip the slow base64 search if it cannot match.
    if max_word_length < _MIN_BASE64_LENGTH and ";base64," not in text:
        return text
    clean_text = sanitize_text(text).rstrip()
    # A private key matches as base64. If it were removed here, the gate would pass the page that
    # contains it.
    return (
        text
        if clean_text != text and ScannerConfig().get_scanner().find_values(text)
        else clean_text
    )


def _iter_fragments(
    elements: Records, texts: list[str], outline_rows: list[list[int]]
) -> Iterator[_Fragment]:
    tables = defaultdict[int, defaultdict[int, list[str]]](lambda: defaultdict(list))
    for text, outline_row in zip(texts, outline_rows, strict=True):
        if table := outline_row[OUTLINE_COLUMN.table]:
            tables[table][outline_row[OUTLINE_COLUMN.cell]].append(text)
    lines_by_cell: dict[int, str] = {}
    for table, cell_blocks in tables.items():
        lines_by_cell |= dict(_format_table_rows(elements, table, cell_blocks))
    started_items, paragraph_index = {0}, 0
    for text, outline_row in zip(texts, outline_rows, strict=True):
        flags, element, heading_key, table, cell, item, depth, number, numeral_type, tag_count = (
            outline_row
        )
        # Two `br` tags start a new paragraph, and one starts a new line.
        paragraph_index += tag_count > 1
        if table and cell in lines_by_cell:
            yield lines_by_cell.pop(cell), ("table", table)
        elif table or not text:
            continue
        elif flags & tags.PRE:
            fence = "`" + max(_BACKTICKS_PATTERN.findall(text), default="``")
            yield f"{fence}\n{text.lstrip(chr(10))}\n{fence}", object()
        elif heading_key in _HEADING_LEVELS:
            is_numbered = numeral_type and item not in started_items
            marker = _format_marker(number, numeral_type) if is_numbered else ""
            yield f"{'#' * _HEADING_LEVELS[heading_key]} {marker}{text}", ("heading", element)
        elif item not in started_items:
            indent = "   " * min(max(depth - 1, 0), _MAX_INDENT_LEVEL)
            yield f"{indent}{_format_marker(number, numeral_type)}{text}", "list"
        else:
            yield f"> {text}" if flags & tags.QUOTE else text, (paragraph_index, element)
        if item:
            started_items.add(item)


def _format_marker(number: int, numeral_type: int) -> str:
    """Return a list item's marker. `numeral_type` is the character of the `type` attribute."""
    if not numeral_type:
        return "- "
    style, numeral = chr(numeral_type), ""
    if style in "aA":
        while number > 0:
            number, letter_index = divmod(number - 1, 26)
            numeral = chr(numeral_type + letter_index) + numeral
    elif style in "iI" and 0 < number <= _MAX_ROMAN_NUMBER:
        for digit, value in _ROMAN_DIGITS.items():
            count, number = divmod(number, value)
            numeral += (digit if style == "i" else digit.upper()) * count
    return f"{numeral or number}. "


def _format_table_rows(
    elements: Records, table: int, cell_blocks: dict[int, list[str]]
) -> Iterator[tuple[int, str]]:
    """Yield the first cell and the line of each row of `table` that has one of `cell_blocks`."""
    texts = {cell: " ".join(blocks).replace("|", "\\|") for cell, blocks in cell_blocks.items()}
    repeat_budget = _MAX_REPEAT_RATIO * sum(map(len, texts.values()))
    rows, offsets, slot_array, width = assign_columns(elements, table)
    slots, written_cells = slot_array.tolist(), set[int]()
    for row, (start, end) in zip(rows.tolist(), pairwise(offsets.tolist()), strict=True):
        cells = slots[start : min(end, start + width)]
        # A cell from an earlier row has a lower index than `row`.
        first_cell = next((cell for cell in cells if cell > row and cell in texts), None)
        if first_cell is None:
            continue
        is_header, is_single_cell = not written_cells, cells[0] == cells[-1] > row
        values = []
        for cell in cells:
            text = texts.get(cell, "")
            if cell in written_cells:
                is_repeated = len(text) <= min(repeat_budget, _MAX_REPEATED_CHARS)
                text = text if is_repeated and not is_single_cell else ""
                repeat_budget -= len(text)
            written_cells.add(cell)
            values.append(text)
        if is_header:
            values += [""] * (width - len(values))
        line = f"| {' | '.join(values)} |"
        yield first_cell, f"{line}\n|{' --- |' * width}" if is_header else line
