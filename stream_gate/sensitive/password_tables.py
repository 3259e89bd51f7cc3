"""Search for the values in the password column of a table."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from stream_gate.sensitive.matches import Span
from stream_gate.sensitive.passwords import Evidence, is_password
from stream_gate.sensitive.rules import get_pattern


class _Dialect(NamedTuple):
    """A table syntax. Group 1 of `row` is a row's cells, and `delimiter` separates them."""

    row_start: bytes
    row: re.Pattern[bytes]
    delimiter: re.Pattern[bytes]
    max_columns: int = 100


_LINE = re.compile(rb"[\r\n]{0,4}+[ \t>]*+(?:\|\|?|\xe2\x94\x82|[!^] )?([^\r\n]++)")
# In order of precedence.
_DIALECTS = (
    _Dialect(
        b"<tr",
        re.compile(rb"(?s)(?:\s|</?t(?:head|body)>){0,99}+<tr[^>]{0,200}>(.{1,2000}?)</tr>"),
        re.compile(rb"</t[dh]>"),
    ),
    _Dialect(  # The columns and tuples of an SQL INSERT.
        b"(",
        re.compile(rb"(?i)\s*+(?:values|,)?\s*+\(((?:'[^'\n]*+'|\([^()\n]*+\)|[^()'\n])++)\)"),
        re.compile(rb",(?=\s*+(?:[\w'\"`\[]|$))"),
    ),
    *(
        _Dialect(b"\n", _LINE, re.compile(delimiter))
        for delimiter in (rb"\|\|?|\xe2\x94\x82| !! | \^ ", rb"\t", b";", b",", rb" {2,}", b":")
    ),
    _Dialect(b"\n", _LINE, re.compile(b" "), max_columns=5),
)
# The text after a label that is in prose or in a long name, and so not in a header cell.
_SENTENCE_CONTINUATION = re.compile(
    rb"[a-z]{0,10}+(?:[.?!] |,? [a-z]++ [a-z]++ )|[^\s|;,:<)\xe2]{11}"
    rb"|[^\s|;,:<)\xe2]*+(?: [^\s|;,:<()!^\xe2]++){5}"
)
_RULER = re.compile(rb"(?:[\s|:+=~-]|\xe2[\x94\x95].)*+")
# The first word of a cell, or the second half of `user / password`.
_CELL_VALUE = re.compile(
    rb"(?:\s|<[a-z][^<>]*+>)*+(?:[\w.@-]++ / )?"
    rb"(?:\*\*|\{\{|N?[\"'`])?((?:(?!</|(?:\*\*|\}\}|[\"'`])(?:\s|$))\S)*+)"
)
_TAG = re.compile(rb"<[^<>]*+>")
_MAX_HEADER_BYTES = 400


def find_column_values(
    text: bytes, label_start: int, label_end: int, max_evidence: Evidence
) -> list[Span]:
    """Return the passwords below the label at `label_start`, if it is in a table's header."""
    if _SENTENCE_CONTINUATION.match(text, label_end):
        return []
    label = text[label_start:label_end].lower()
    window_start = max(label_start - _MAX_HEADER_BYTES, 0)
    for dialect in _DIALECTS:
        row_start = text.rfind(dialect.row_start, window_start, label_start)
        if row_start < 0 and (window_start or dialect.row is not _LINE):
            continue
        header = dialect.row.match(text, max(row_start, 0), label_end + _MAX_HEADER_BYTES)
        if (
            not header
            or header.end() < label_end
            or not 0 < len(dialect.delimiter.findall(header[1])) < dialect.max_columns
        ):
            continue
        cells = _split_cells(dialect, header, dialect.max_columns)
        column = sum(end < label_end for _, end in cells)
        if len(cells) > 1 and column < len(cells) and _is_header_cell(text, cells[column], label):
            has_user_column = get_pattern("user_label").search(header[1])
            # Prose also has spaces, colons and commas, so those need a user column as well.
            if has_user_column or dialect.delimiter.pattern not in (b" ", b":", b","):
                evidence = Evidence.ASSIGNED if has_user_column else Evidence.STATED
            else:
                evidence = Evidence.ACCOUNT
            evidence = min(evidence, max_evidence)
            values = _iter_column(dialect, header, label, column, len(cells))
            if spans := [span for span in values if is_password(text[slice(*span)], evidence)]:
                return spans
    return []


def _iter_column(
    dialect: _Dialect, header: re.Match[bytes], label: bytes, column: int, column_count: int
) -> Iterator[Span]:
    """Yield the span of the first word in `column` of each row below `header`."""
    text, offset = header.string, header.end()
    while row := dialect.row.match(text, offset):
        offset = row.end()
        if _RULER.fullmatch(row[1]):
            continue
        cells = _split_cells(dialect, row, column_count)
        if len(cells) < max(column + 1, column_count - 1, 2):
            return
        # A row that repeats the header starts its own search. Stopping keeps the time linear.
        if _is_header_cell(text, cells[column], label):
            return
        start, end = cells[column]
        if column == column_count - 1:  # The value may contain the delimiter.
            end = row.end(1)
        if value := _CELL_VALUE.match(text, start, end):
            yield value.span(1)


def _split_cells(dialect: _Dialect, row: re.Match[bytes], max_splits: int) -> list[Span]:
    cells, (start, end) = [], row.span(1)
    for delimiter in islice(dialect.delimiter.finditer(row.string, start, end), max_splits):
        cells.append((start, delimiter.start()))
        start = delimiter.end()
    return [*cells, (start, end)]


def _is_header_cell(text: bytes, cell: Span, label: bytes) -> bool:
    """Return whether `cell` consists of the lower-case `label` and at most a few other words."""
    content = _TAG.sub(b"", text[slice(*cell)]).strip().lower()
    prefix, separator, suffix = content.partition(label)
    return bool(
        separator
        and get_pattern("header_prefix").fullmatch(prefix)
        and get_pattern("header_suffix").fullmatch(suffix)
    )
