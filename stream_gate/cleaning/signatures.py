"""Finds the signature block, disclaimer, client line and list footer at the end of a mail.

It reads backwards from the end of each message, and stops at the first block that may be content.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from stream_gate.cleaning.edits import Edits
from stream_gate.cleaning.lines import Line, Lines, iter_line_spans, starts_paragraph
from stream_gate.cleaning.mail import contact_blocks, footers, headers
from stream_gate.cleaning.mail.contact_blocks import MAX_BLOCK_LINES, MAX_LINE_CHARS
from stream_gate.cleaning.mail.headers import has_quoted_message
from stream_gate.cleaning.prefilters import (
    build_phrase_set,
    contains_any,
    is_paginated,
    is_phrase,
    pack_substrings,
    starts_with_phrase,
)
from stream_gate.cleaning.spans import Span, collect_edits
from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.text.hashing import Hashes
from stream_gate.text.scan import Indices, Row, Scan
from stream_gate.text.unicode import LETTER, NUMBER

_GREETING = re.compile(
    r"(?:hi|hello|hey|dear|good morning|hallo|liebe[r]?|sehr geehrte[r]?|guten tag|bonjour|hola"
    r"|olá|estimad[oa]s?|ciao|gentile|beste|hej|здравствуйте|добрый день|привет|chào)\b"
    r"|.{0,12}(?:[您你]好|様$|お世話になって|안녕하)|[^\W\d]{2,16}(?: [^\W\d]{1,16}){0,2}(?:,"
    r"| ?-+)$",
    re.IGNORECASE,
)
# "Thanks" and "attached" also occur in notices and contracts, so they match only within a phrase.
_CORRESPONDENCE_CUE = re.compile(
    r"\b(?:let me know|call me|pls|thanks for your|I(?:['’]ve| have| am)? attach(?:ed|ing)"
    r"|please (?:find|see) (?:the )?attached|attached (?:is|are|please find))\b",
    re.IGNORECASE,
)
_SQL_STATEMENT = re.compile(
    r"(?:SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|DROP|GRANT)\s"
    r"|(?i:select\b.*(?:\bfrom\b|[,;]$)|insert into|delete from|update \S+ set\b"
    r"|(?:create|alter|drop) (?:table|index|view)\b)"
)
_MAX_NOTE_CHARS = 3000  # In a longer text, only a greeting, a closing or a quote indicates mail.

_POSTSCRIPT = re.compile(r"(?:P\.? ?){1,2}S\b|\[\d+\]|追伸|附[:：]", re.IGNORECASE)
_FOOTER_STEMS = pack_substrings(*footers.FOOTER_STEMS)
_MAX_SIGNATURE_LINES = 60
_MAX_DELIMITED_CHARS = 900
_MAX_STACKED_SIGNATURES = 4
_TAIL_BYTES = 1500
# A paginated text of this size is not searched for quoted messages. Its prompts resemble quotes.
_MIN_MANUAL_CHARS = 50_000


def find_signatures(scan: Scan, rows: Indices) -> Edits:
    thread_rows, single_message_rows = _select_candidate_rows(
        scan,
        rows,
        build_phrase_set(contact_blocks.CLOSINGS),
        build_phrase_set(footers.CLIENT_LINE_OPENERS, 2),
        headers.get_label_set(),
        _FOOTER_STEMS,
    )
    return collect_edits(
        scan, {_iter_signature_spans: thread_rows, _iter_tail_spans: single_message_rows}
    )


def _iter_tail_spans(text: str) -> Iterator[Span]:
    """Read only the end of `text`, which is faster if it is long."""
    start = text.rfind("\n", 0, max(len(text) - _MAX_NOTE_CHARS, 0)) + 1
    return _iter_signature_spans(text, start)


def _iter_signature_spans(text: str, start: int = 0) -> Iterator[Span]:
    lines = list(Lines(text, start))
    return iter_line_spans(lines, find_signature_lines(text, lines))


def find_signature_lines(text: str, lines: Sequence[Line]) -> set[int]:
    """Return the indices of the signature lines of each message in `text`."""
    message_starts = [index for index in range(len(lines)) if headers.starts_message(lines, index)]
    is_mail = bool(message_starts) or _has_mail_cues(text, lines)
    boundaries = {-1, *message_starts, len(lines)}
    boundaries.update(
        index
        for index, line in enumerate(lines)
        if headers.is_quoted(line) or (is_mail and _POSTSCRIPT.match(line.text))
    )
    indices: set[int] = set()
    for previous, end in pairwise(sorted(boundaries)):
        if end > previous + 1 and (is_mail or end == len(lines)):
            start = max(previous + 1, end - _MAX_SIGNATURE_LINES)
            indices.update(range(start + _find_signature(text, lines[start:end], is_mail), end))
    return indices


def _has_mail_cues(text: str, lines: Sequence[Line]) -> bool:
    return (
        any(
            _GREETING.match(line.text) or headers.is_header_field(line)
            for line in Lines(text[:200])[:1]
        )
        or any(
            contact_blocks.is_closing(line)
            or footers.is_client_line(line)
            or "/listinfo/" in line.text
            for line in lines[-_MAX_SIGNATURE_LINES:]
        )
        or (len(text) <= _MAX_NOTE_CHARS and _CORRESPONDENCE_CUE.search(text) is not None)
    )


def _find_signature(text: str, lines: Sequence[Line], is_mail: bool) -> int:
    """Return the start of the signature that ends `lines`, or `len(lines)` if there is none."""
    end = len(lines)
    for _ in range(_MAX_STACKED_SIGNATURES):
        start = (
            footers.find_footer(lines[:end], is_mail)
            if is_mail or len(text) <= _MAX_NOTE_CHARS
            else end
        )
        is_mail |= start < end
        start = _find_delimiter(text, lines[:start], is_mail)
        if start == end:
            break
        end = start
    return contact_blocks.find_contact_block(lines[:end]) if is_mail else end


def _find_delimiter(text: str, lines: Sequence[Line], is_mail: bool) -> int:
    """Return the index of the dashes above a signature that ends `lines`, or `len(lines)`."""
    for index in reversed(range(max(len(lines) - MAX_BLOCK_LINES, 0), len(lines) - 1)):
        line, block = lines[index], lines[index + 1 :]
        if lines[-1].end - line.end > _MAX_DELIMITED_CHARS:
            break
        if not footers.is_rule(line):
            continue
        # RFC 3676 defines this delimiter. It is also an empty SQL comment, or an empty table cell.
        if text.startswith("-- \n", line.start) and not block[0].text.startswith("-- "):
            if any(_SQL_STATEMENT.match(block_line.text) for block_line in block):
                break
            is_heading = starts_paragraph(lines, index) and not starts_paragraph(lines, index + 1)
            has_name = is_heading and contact_blocks.starts_with_name(block[0])
            if is_mail or has_name or any(map(contact_blocks.has_contact_detail, block)):
                return index
        elif is_mail and _is_ruled_signature(lines, index):
            return index
    return len(lines)


def _is_ruled_signature(lines: Sequence[Line], index: int) -> bool:
    """Return whether a signature follows the rule at `index`, which may also separate content."""
    block = lines[index + 1 :]
    is_delimiter = lines[index].text == "--" or (
        index > 0 and contact_blocks.is_closing(lines[index - 1])
    )
    has_name = contact_blocks.starts_with_name(block[0])
    has_detail = any(map(contact_blocks.has_contact_detail, block))
    return is_delimiter + has_name + has_detail >= 2 and contact_blocks.is_contact_line(block[0])


@kernel
def _select_candidate_rows(
    scan: Scan,
    rows: Indices,
    closings: Hashes,
    client_openers: Hashes,
    header_labels: Hashes,
    footer_stems: Hashes,
) -> tuple[Indices, Indices]:
    """Return those of `rows` that may quote a message, and the others that may have a signature."""
    is_thread, is_message = np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        tail_start = max(to_signed(doc.start), to_signed(doc.end) - _TAIL_BYTES)
        is_manual = doc.char_count > _MIN_MANUAL_CHARS and is_paginated(scan, doc)
        is_thread[index] = not is_manual and has_quoted_message(scan, doc, header_labels)
        is_message[index] = not is_thread[index] and (
            _has_signature_line(scan, doc, closings, client_openers)
            or (doc.char_count <= _MAX_NOTE_CHARS and _ends_with_short_block(scan, doc))
            or contains_any(scan, tail_start, doc.end, footer_stems)
        )
    return rows[is_thread], rows[is_message]


@inline
def _has_signature_line(scan: Scan, doc: Row, closings: Hashes, client_openers: Hashes) -> bool:
    """Return whether `doc` has a delimiter, a closing or a client line near its end."""
    end = to_signed(doc.end_line)
    for index in range(max(to_signed(doc.first_line), end - 2 * _MAX_SIGNATURE_LINES), end):
        line = scan.lines[index]
        if doc.end - line.end < _TAIL_BYTES * 2 and (
            (line.first_byte == ord("-") and line.first_word_chars == 2 and line.char_count <= 3)
            or is_phrase(scan, line, closings)
            or starts_with_phrase(scan, line, client_openers, 2)
        ):
            return True
    return False


@inline
def _ends_with_short_block(scan: Scan, doc: Row) -> bool:
    """Return whether the last paragraph of `doc` has short lines, and may start with a name."""
    line_count = 0
    for index in range(to_signed(doc.end_line) - 1, to_signed(doc.first_line), -1):
        line = scan.lines[index]
        if line.char_count > MAX_LINE_CHARS or line_count > MAX_BLOCK_LINES:
            break
        if line.first_word < line.end_word:
            line_count += 1
        elif line_count:
            first_line = scan.lines[index + 1]
            is_word = scan.words[first_line.first_word].classes & (LETTER | NUMBER) == LETTER
            return line_count > 1 and is_word and first_line.end_word - first_line.first_word <= 4
    return False
