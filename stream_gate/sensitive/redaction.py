"""Replacement of sensitive values in texts and ids with markers such as `[secret]`."""

import re
from collections.abc import Callable, Sequence

from stream_gate.core.document import generate_id
from stream_gate.sensitive.findings import Finding
from stream_gate.sensitive.scanner import SensitiveDataScanner

SCAN_FAILED_PLACEHOLDER = "[not shown: the search for sensitive data failed]"

# Removing a value changes the context of its neighbours, which can expose one of them.
_MAX_PASSES = 4
_MASKED_ID_PATTERN = re.compile(r"(?s)(?P<prefix>[^\[]*+)\[.*#(?P<digest>[0-9a-f]{16})")


class IncompleteRedactionError(TimeoutError):
    """Redaction reached its pass limit with a finding left. It is handled as a timeout."""


def redact_until_stable[Content](
    redact_once: Callable[[Content], Content], content: Content
) -> Content:
    """Apply `redact_once` until it finds nothing to change, or raise `IncompleteRedactionError`."""
    for _ in range(_MAX_PASSES):
        if (redacted_content := redact_once(content)) == content:
            return content
        content = redacted_content
    raise IncompleteRedactionError


def replace_findings(text: str, findings: Sequence[Finding]) -> str:
    """Return `text` with each of `findings` replaced by its kind in brackets."""
    parts: list[str] = []
    offset = 0
    for start, end, kind, _ in findings:
        parts += text[offset:start], f"[{kind}]"
        offset = end
    return "".join([*parts, text[offset:]])


def redact_texts(scanner: SensitiveDataScanner, texts: Sequence[str]) -> list[str]:
    """Redact `texts` as a group: a value found in one text is removed from all of them."""

    def redact_once(current_texts: list[str]) -> list[str]:
        findings_by_index = scanner.find_in_texts(current_texts)
        return [
            replace_findings(text, findings_by_index.get(index, ()))
            for index, text in enumerate(current_texts)
        ]

    return redact_until_stable(redact_once, list(texts))


def mask_texts(scanner: SensitiveDataScanner, texts: Sequence[str]) -> list[str]:
    """Redact `texts` for display. If the scan times out, replace each text with a placeholder."""
    try:
        return redact_texts(scanner, texts)
    except TimeoutError:
        return [SCAN_FAILED_PLACEHOLDER] * len(texts)


def mask_id(scanner: SensitiveDataScanner, doc_id: str) -> str:
    """Redact `doc_id` for display. A redacted id gets a hash suffix, so that ids remain unique."""
    if doc_id.isdigit() and len(doc_id) > 9 and not scanner.config.patterns:
        # One in thirty long numeric ids would be a false positive card number.
        return doc_id
    if (masked_id := mask_texts(scanner, [doc_id])[0]) == doc_id:
        return doc_id
    return f"{masked_id}#{_hash_id(doc_id)}"


def split_masked_id(doc_id: str) -> tuple[str, str]:
    """Return a prefix of the unmasked id, and the digest that all its masked forms end with.

    `doc_id` is a result of `mask_id`, or an unmasked id, which is its own prefix.
    """
    match = _MASKED_ID_PATTERN.fullmatch(doc_id)
    return (match["prefix"], match["digest"]) if match else (doc_id, _hash_id(doc_id))


def _hash_id(doc_id: str) -> str:
    return generate_id(doc_id.encode(errors="surrogatepass"))[:16]


def mask_labels(scanner: SensitiveDataScanner, labels: Sequence[str]) -> list[str]:
    """Apply `mask_id` to each of `labels`, with a single scan if none has a sensitive value."""
    pairs = zip(labels, mask_texts(scanner, labels), strict=True)
    return [
        label if label == masked_label else mask_id(scanner, label) for label, masked_label in pairs
    ]


def mask_keys(scanner: SensitiveDataScanner, keys: Sequence[bytes | None]) -> list[bytes | None]:
    """Apply `mask_id` to each of `keys`, which are document ids used as Kafka keys."""
    ids = {key: key.decode(errors="surrogateescape") for key in keys if key}
    if not ids:
        return list(keys)
    masked_ids = dict(zip(ids, mask_labels(scanner, list(ids.values())), strict=True))
    return [key and masked_ids[key].encode(errors="surrogateescape") for key in keys]


def redact_bytes(scanner: SensitiveDataScanner, data: bytes) -> bytes:
    """Redact a non-JSON record. It is first scanned with NULs removed, to cover UTF-16."""
    for content in dict.fromkeys([data.replace(b"\0", b""), data]):
        text = content.decode(errors="surrogateescape")
        if (redacted_text := redact_texts(scanner, [text])[0]) != text:
            return redacted_text.encode(errors="surrogateescape")
    return data
