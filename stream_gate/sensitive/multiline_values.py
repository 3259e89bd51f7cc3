"""Validators that find the full extent of private keys and Kubernetes Secrets."""

import re

import regex

from stream_gate.sensitive.matches import Match, Span, Validator
from stream_gate.sensitive.passwords import Evidence, is_password, is_reference
from stream_gate.sensitive.randomness import decode_base64, decode_base64_text, score_randomness

# A slash or a plus sign may be escaped for JSON, a URL or HTML.
_BASE64 = rb"(?:[A-Za-z0-9+/]|\\{1,4}(?:/|u002[BFbf])|%2[BFbf]|&#x?\w\w;)"
_KEY_LINE = re.compile(rb"%b{32,}+=*+" % _BASE64)
_LAST_KEY_LINE = re.compile(rb"%b++=*+(?! \w|:)" % _BASE64)
_LINE_BREAK = re.compile(rb"(?:\s|\\+[nr]){1,2}")
_PEM_MARKER = re.compile(rb"(?i)----[ ]?(?:BEGIN|(END)[\w +%-]{0,100}?KEY(?: BLOCK)?-{4,5})")
_PREVIOUS_MARKER_END = regex.compile(rb"(?ir)KEY(?: BLOCK)?--")
_ELLIPSIS = re.compile(rb"\.\.\.|\xe2\x80\xa6")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
# The longest text between two lines of a key: a log's prefix, or the headers of an encrypted key.
_MAX_GAP_BYTES = 300
_MAX_KEY_BYTES = 2**16
_MIN_KEY_BYTES, _MIN_TRUNCATED_KEY_BYTES, _MIN_KEY_RANDOMNESS = 60, 300, 0.2

_MANIFEST_BOUNDARY = rb"""\n---|```|kind"?:[ ]?["']?Secret\b"""
_NEXT_BOUNDARY, _PREVIOUS_BOUNDARY = (
    regex.compile(_MANIFEST_BOUNDARY, flags) for flags in (0, regex.REVERSE)
)
_DATA_BLOCK = re.compile(
    rb"""(?mx) "(?:data|stringData)":\s*+\{ (?P<json>[^{}]*+)
    | ^(?P<indent>[^\w\n]{0,40}+) (?:data|stringData):[ ]*+\r?\n
      (?P<yaml>(?:(?P=indent)[ \t][^\n]*+\n?)++)"""
)
_DATA_ENTRY = re.compile(
    rb"""(?mx) (?:^(?P<indent>[^\w\n."]{0,40}+)|(?=")) "?(?P<name>[\w.-]{1,253}+)"?:[ ]*+
    (?: [|>][-+]?\r?\n (?P<block>(?:\n?(?P=indent)[ \t][^\n]*+)++)
      | "(?P<quoted>[^"\n]++)" | '?(?P<plain>[^\s']++) )"""
)
_PUBLIC_ENTRY_NAME = re.compile(
    rb"(?i)(?:user|name|host|port|database|db|namespace|region|url|id|\.crt|\.pub)$"
)


def find_pem_key(match: Match) -> list[Span]:
    """Return the span of the key that the PEM marker `match` starts or ends.

    A chunk of a document may have only one of the two markers.
    """
    text = match.string
    if not match["begin"]:
        return _find_key_tail(text, match.start("header"), match.end())
    marker = _PEM_MARKER.search(text, match.end(), match.end() + _MAX_KEY_BYTES)
    limit = marker.start() if marker else match.end() + _MAX_KEY_BYTES
    lines = _find_key_lines(text, match.end(), limit)
    if not lines:
        return []
    is_closed = marker and marker[1] and limit - lines[-1][1] <= 2 * _MAX_GAP_BYTES
    end = marker.end() if marker and is_closed else lines[-1][1]
    is_truncated = _ELLIPSIS.search(text, match.end(), end + 8)
    min_size = _MIN_TRUNCATED_KEY_BYTES if is_truncated else _MIN_KEY_BYTES
    return [(match.start("header"), end)] if _is_key(text, lines, min_size) else []


def find_encoded_pem_key(match: Match) -> list[Span]:
    if b"PRIVATE KEY" not in decode_base64(match[0][:60]):
        return []
    limit = match.string.find(b"LS0tLS1CRUdJTi", match.end(), match.end() + _MAX_KEY_BYTES)
    limit = limit if limit >= 0 else match.end() + _MAX_KEY_BYTES
    is_wrapped = len(match[0]) <= 80
    lines = _find_key_lines(match.string, match.start(), limit) if is_wrapped else [match.span()]
    return [(match.start(), lines[-1][1])] if lines and lines[-1][1] - match.start() > 150 else []


def find_putty_key(match: Match) -> list[Span]:
    limit = match.string.find(b"Private-", match.end(), match.end() + _MAX_KEY_BYTES)
    limit = limit if limit >= 0 else match.end() + _MAX_KEY_BYTES
    lines = _find_key_lines(match.string, match.end(), limit)
    return [(lines[0][0], lines[-1][1])] if _is_key(match.string, lines, 40) else []


def _find_key_lines(text: bytes, start: int, limit: int) -> list[Span]:
    """Return the spans of the consecutive base64 lines in `text[start:limit]`, under any prefix."""
    lines, gap = [], b""
    while _KEY_LINE.search(text, start, min(start + _MAX_GAP_BYTES, limit)) and (
        line := _KEY_LINE.search(text, start, limit)
    ):
        lines.append(line.span())
        gap, start = text[start : line.start()], line.end()
    if not lines or text[start - 1] == ord("="):
        return lines
    # The last line may be short. It has the prefix of the others, apart from a timestamp's digits.
    if text[start : start + len(gap)].translate(_DIGITS_TO_ZERO) == gap.translate(_DIGITS_TO_ZERO):
        start += len(gap)
    elif line_break := _LINE_BREAK.match(text, start):
        start = line_break.end()
    if last_line := _LAST_KEY_LINE.match(text, start, limit):
        lines.append(last_line.span())
    return lines


def _find_key_tail(text: bytes, marker_start: int, marker_end: int) -> list[Span]:
    """Return the span of the key lines before an END marker that has no BEGIN marker."""
    start = max(marker_start - _MAX_KEY_BYTES, 0)
    # Starting at the previous marker keeps the time linear.
    if previous_marker := _PREVIOUS_MARKER_END.search(text, start, marker_start):
        start = previous_marker.start()
        if previous_marker[0] == b"KEY--" and b"BEGIN" in text[max(start - 60, 0) : start]:
            return []
    lines: list[Span] = []
    for line in reversed([*_KEY_LINE.finditer(text, start, marker_start)]):
        if (lines[-1][0] if lines else marker_start) - line.end() > _MAX_GAP_BYTES:
            break
        lines.append(line.span())
    return [(lines[-1][0], marker_end)] if _is_key(text, lines, _MIN_KEY_BYTES) else []


def _is_key(text: bytes, lines: list[Span], min_size: int) -> bool:
    key_material = b"".join(text[start:end] for start, end in lines)
    return (
        len(key_material) >= min_size
        and score_randomness(key_material[-80:]) >= _MIN_KEY_RANDOMNESS
    )


def find_kubernetes_values(kind: Match) -> list[Span]:
    """Return the spans of the `data` and `stringData` values of the manifest that has `kind`."""
    text = kind.string
    previous_boundary = _PREVIOUS_BOUNDARY.search(text, 0, kind.start())
    next_boundary = _NEXT_BOUNDARY.search(text, kind.end())
    start = previous_boundary.end() if previous_boundary else 0
    spans = []
    for block in _DATA_BLOCK.finditer(
        text, start, next_boundary.start() if next_boundary else len(text)
    ):
        for entry in _DATA_ENTRY.finditer(text, *block.span(block.lastgroup or 0)):
            span = entry.span(entry.lastgroup or 0)
            if _is_secret_entry(entry["name"], text[slice(*span)].strip()):
                spans.append(span)
    return spans


def _is_secret_entry(name: bytes, value: bytes) -> bool:
    plaintext = decode_base64_text(value) or value
    if _PUBLIC_ENTRY_NAME.search(name):
        return plaintext is not value and bool(re.search(rb"://[^/@]*:[^/@]+@", plaintext))
    if re.search(rb"[\s{]", plaintext):  # An embedded file.
        return not is_reference(value) and not is_reference(plaintext[:8])
    return is_password(plaintext[:128], Evidence.LITERAL)


VALIDATORS: tuple[Validator, ...] = (
    find_pem_key,
    find_encoded_pem_key,
    find_putty_key,
    find_kubernetes_values,
)
