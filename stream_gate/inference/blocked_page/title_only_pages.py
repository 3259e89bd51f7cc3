"""Detects pages that are only a title such as "Forbidden", which is too short for the model."""

import re
from http import HTTPStatus

from stream_gate.text.scan import Indices, Scan, count_words, get_document_text

_MAX_WORDS = 6
_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_BLOCKED_TITLES = {
    *(
        status.phrase.casefold()
        for status in HTTPStatus
        if status >= HTTPStatus.BAD_REQUEST and status != HTTPStatus.GONE
    ),
    *("access denied", "access is denied", "permission denied", "request blocked", "blocked"),
    *("error", "an error occurred", "something went wrong", "rate limit exceeded"),
    *("loading", "redirecting", "please wait", "just a moment", "one moment please"),
    *("attention required", "checking your browser", "please enable javascript"),
    *("zugriff verweigert", "accès refusé", "acceso denegado", "accesso negato", "acesso negado"),
    *("toegang geweigerd", "odmowa dostępu", "доступ запрещен", "доступ запрещён", "拒绝访问"),
}


def find_title_only_pages(scan: Scan, rows: Indices) -> list[int]:
    """Return the `rows` where every line is in `_BLOCKED_TITLES`, ignoring any status code."""
    return [
        row
        for row in rows[count_words(scan)[rows] <= _MAX_WORDS].tolist()
        if _is_blocked_title(get_document_text(scan, row))
    ]


def _is_blocked_title(text: str) -> bool:
    lines = {
        " ".join(_WORD_PATTERN.findall(line)) for line in text[:200].casefold().split("\n")
    } - {""}
    return bool(lines) and lines <= _BLOCKED_TITLES
