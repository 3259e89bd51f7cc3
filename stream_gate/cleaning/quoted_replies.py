"""Finds the earlier messages that a reply quotes.

A forwarded message stays. So do quotations with answers between them, which need their questions.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from stream_gate.cleaning.edits import Edits
from stream_gate.cleaning.lines import Line, Lines, iter_line_spans, starts_paragraph
from stream_gate.cleaning.mail import footers, headers
from stream_gate.cleaning.mail.headers import has_quoted_message
from stream_gate.cleaning.prefilters import contains_any, pack_substrings
from stream_gate.cleaning.signatures import find_signature_lines
from stream_gate.cleaning.spans import Span, collect_edits
from stream_gate.jit.decorators import kernel
from stream_gate.text.hashing import Hashes
from stream_gate.text.scan import Indices, Scan

# The author refers to the text below, so it is forwarded, or it has unmarked answers in it.
_REFERENCE_TO_QUOTE = re.compile(
    r"\b(?:fyi|forwarding|in-?line|see below|siehe unten|antworten unten|zur (?:info|kenntnis)"
    r"|(?:answers?|comments?|responses?|replies) (?:are )?(?:below|in (?:red|blue|bold))"
    r"|ci-dessous|pour info|ver abajo|см\. ниже)\b|见下|転送します",
    re.IGNORECASE,
)
_TIMESTAMP_LINE = re.compile(r"(?:.{1,60} on )?\d\d/\d\d/\d{2,4} \d\d:\d\d(?::\d\d)?(?: [AP]M)?")
_RFC_5322_FIELD = re.compile(r"From \S++@|[A-Z]\w*+(?:-\w++)+:|(?:Received|Sender):|-----")
_QUOTE_MARKERS = pack_substrings("\n>", "-----O", "---- O", "-----U", "-----M")
# A shorter quotation above an answer is the question, which the author selected.
_MIN_HISTORY_CHARS = 150
_MAX_HEADER_LINES = 10


class _Quote(NamedTuple):
    line_range: range
    has_header: bool  # An attribution or a message header introduces it.
    has_prefix: bool  # Its lines start with ">". Otherwise it extends to the end of the text.


def find_quoted_replies(scan: Scan, rows: Indices) -> Edits:
    candidate_rows = _select_candidate_rows(scan, rows, headers.get_label_set(), _QUOTE_MARKERS)
    return collect_edits(scan, {_iter_history_spans: candidate_rows})


def _iter_history_spans(text: str) -> Iterator[Span]:
    lines = list(Lines(text))
    quotes = list(_iter_quotes(lines))
    history = _select_history(lines, quotes, find_signature_lines(text, lines)) if quotes else []
    return iter_line_spans(lines, {index for quote in history for index in quote.line_range})


def _select_history(
    lines: Sequence[Line], quotes: list[_Quote], signature_indices: set[int]
) -> list[_Quote]:
    other_indices = signature_indices.union(*(quote.line_range for quote in quotes))
    reply_indices = [
        index
        for index, line in enumerate(lines)
        if index not in other_indices and not headers.is_header_field(line)
    ]
    # A Markdown document has block quotes too, but no attribution and no signature.
    if not reply_indices or not (signature_indices or any(quote.has_header for quote in quotes)):
        return []
    if len(quotes) == 1 and (line_range := quotes[0].line_range).start < reply_indices[-1]:
        # The whole reply is below the earlier message.
        size = sum(
            len(lines[index].text) for index in line_range if headers.is_quoted(lines[index])
        )
        is_message = quotes[0].has_header or line_range.start < reply_indices[0]
        return quotes if is_message and size >= _MIN_HISTORY_CHARS else []
    refers_to_quote = any(_REFERENCE_TO_QUOTE.search(lines[index].text) for index in reply_indices)
    ends_with_colon = lines[reply_indices[-1]].text.endswith((":", "："))
    return [
        quote
        for quote in quotes
        if quote.line_range.start > reply_indices[-1]
        and (quote.has_prefix or not refers_to_quote)
        and (quote.has_header or not ends_with_colon)
    ]


def _iter_quotes(lines: Sequence[Line]) -> Iterator[_Quote]:
    """Yield the quotations in `lines` that precede any forwarded message."""
    start, has_body = 0, False
    while start < len(lines) and not headers.is_forward_marker(lines[start]):
        end = first_index = start + _count_header_lines(lines, start, has_body)
        while end < len(lines) and headers.is_quoted(lines[end]):
            end += 1
        if end > first_index:
            # Some clients put the attribution inside the quotation.
            opening = [
                line._replace(text=line.text[1:].lstrip()) for line in lines[start : start + 8]
            ]
            has_header = first_index > start or headers.starts_message(opening, 0)
            yield _Quote(range(start, end), has_header, has_prefix=True)
        elif has_body and _starts_unprefixed_quote(lines, start, first_index):
            yield _Quote(
                range(_find_header_start(lines, start), len(lines)),
                has_header=True,
                has_prefix=False,
            )
            return
        else:
            has_body |= not _is_top_level_header(lines, start)
        start = max(end, start + 1)


def _is_top_level_header(lines: Sequence[Line], index: int) -> bool:
    """Return whether `lines[index]`, which no body precedes, is part of the message's header."""
    line = lines[index]
    is_folded = not starts_paragraph(lines, index) and not line.text.startswith("-")
    return is_folded or headers.is_header_field(line) or bool(_RFC_5322_FIELD.match(line.text))


def _count_header_lines(lines: Sequence[Line], index: int, has_body: bool) -> int:
    """Return the line count of the attribution or the message header at `index`, or 0."""
    if not (has_body and headers.starts_message_header(lines, index)):
        return headers.count_attribution_lines(lines, index)
    fields = takewhile(headers.is_header_field, lines[index + 1 : index + _MAX_HEADER_LINES])
    return 0 if headers.is_quoted(lines[index]) else 1 + len(list(fields))


def _starts_unprefixed_quote(lines: Sequence[Line], start: int, header_end: int) -> bool:
    if headers.starts_message_header(lines, start):
        return True
    # A quotation with another prefix, such as "#", may have the reply below it.
    return start < header_end < len(lines) and lines[header_end].text[0].isalnum()


def _find_header_start(lines: Sequence[Line], index: int) -> int:
    """Extend the header at `index` over a rule, or over the name and time of Lotus Notes."""
    if footers.is_rule(lines[index - 1]):
        return index - 1
    if not _TIMESTAMP_LINE.fullmatch(lines[index - 1].text):
        return index
    return index - 2 if index > 2 and not starts_paragraph(lines, index - 1) else index - 1


@kernel
def _select_candidate_rows(
    scan: Scan, rows: Indices, header_labels: Hashes, markers: Hashes
) -> Indices:
    is_selected = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        has_marker = contains_any(scan, doc.start, doc.end, markers)
        is_selected[index] = has_marker or has_quoted_message(scan, doc, header_labels)
    return rows[is_selected]
