"""Search and redaction of the strings and numbers in a JSON record. Other bytes never change."""

import html
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from stream_gate.sensitive.findings import Finding
from stream_gate.sensitive.json_scalars import read_scalars
from stream_gate.sensitive.redaction import redact_until_stable, replace_findings
from stream_gate.sensitive.scanner import SensitiveDataScanner
from stream_gate.sensitive.text_buffer import TextBuffer, decode_text

MARKUP_PATTERN = re.compile(r"</\w|<w?br\b")
_INLINE_TAG = re.compile(
    r"(?i)</?(?:a|b|code|em|font|i|kbd|mark|s|samp|small|span|strong|tt|u|var|wbr)\b[^<>]*+>|<!--[^<>]*+>"
)
_TAG = re.compile(r"<[/!]?\w[^<>]*+>")


class FieldFindings(NamedTuple):
    """The `findings` in the `text` of the scalar under `key`, which is empty for a key itself."""

    key: str
    text: str
    findings: Sequence[Finding]


class RecordContent(NamedTuple):
    """A JSON record, the `texts` derived from it, and the original of the judged `texts[0]`."""

    value: bytes
    texts: list[str]
    original_text: str
    is_html: bool = False  # Whether `texts[0]` was extracted from an HTML page.


class _JsonScalar(NamedTuple):
    """A string or number in a record's JSON, with its span and its object key."""

    start: int
    end: int
    key: str
    text: str


def redact_record(
    scanner: SensitiveDataScanner, content: RecordContent
) -> tuple[RecordContent, list[FieldFindings]]:
    """Return `content` redacted, and the findings in its scalars other than `texts[0]`.

    Raise `IncompleteRedactionError` if a search of the result still has a finding.
    """
    findings_by_pass: list[list[FieldFindings]] = []

    def redact_once(current: RecordContent) -> RecordContent:
        findings_by_pass.append([])
        return _redact_content(scanner, current, findings_by_pass[-1])

    return redact_until_stable(redact_once, content), findings_by_pass[0]


def _redact_content(
    scanner: SensitiveDataScanner, content: RecordContent, field_findings: list[FieldFindings]
) -> RecordContent:
    """Return `content` redacted in one pass, and append to `field_findings`."""
    source, judged_text = content.value, content.texts[0]
    known_values: dict[str, Finding] = {}
    batches = _iter_scalar_batches(source, judged_text)
    # Scan the texts with the first batch of scalars, so that a value that is detected only by its
    # JSON key is also removed from them.
    findings_by_text, results = _scan_scalars(
        scanner, content, content.texts, next(batches, ()), known_values
    )
    redacted_texts = {
        text: replace_findings(text, findings) for text, findings in findings_by_text.items()
    }
    later_results = (
        _scan_scalars(scanner, content, (), batch, known_values)[1] for batch in batches
    )
    parts, end, original_text = list[bytes](), 0, content.original_text
    for scalar, result in chain(results, chain.from_iterable(later_results)):
        if scalar.text == judged_text:
            replacement = redacted_texts[judged_text]
        else:
            field_findings += [result] if result.findings else []
            replacement = replace_findings(result.text, result.findings)
        if scalar.text == content.original_text:
            # Tags, or characters that cleaning removes, can split a value in the original.
            if (
                scalar.text != judged_text
                and (findings := findings_by_text[judged_text])
                and (
                    (content.is_html and MARKUP_PATTERN.search(scalar.text))
                    or _has_split_value(result, judged_text, findings)
                )
            ):
                replacement = redacted_texts[judged_text]
            original_text = replacement
        if replacement != scalar.text:
            parts += source[end : scalar.start], _encode_json_string(replacement)
            end = scalar.end
    value = b"".join([*parts, source[end:]])
    texts = [redacted_texts[text] for text in content.texts]
    return RecordContent(value, texts, original_text, content.is_html)


def _scan_scalars(
    scanner: SensitiveDataScanner,
    content: RecordContent,
    texts: Sequence[str],
    scalars: Sequence[_JsonScalar],
    known_values: dict[str, Finding],
) -> tuple[dict[str, Sequence[Finding]], list[tuple[_JsonScalar, FieldFindings]]]:
    """Return the findings in each of `texts`, and those in each of `scalars`.

    A scalar's result refers to its text without tags, if tags split one of its values.
    """
    # Some values are detected only by their key. The judged text is searched only in `texts`.
    labelled_texts = [
        "" if text == content.texts[0] else f"{key}: {text}" for _, _, key, text in scalars
    ]
    stripped_texts = [
        strip_tags(text)
        if labelled_text and text != content.original_text and MARKUP_PATTERN.search(text)
        else ""
        for (*_, text), labelled_text in zip(scalars, labelled_texts, strict=True)
    ]
    unique_texts = list(dict.fromkeys([*texts, *labelled_texts, *stripped_texts]))
    findings_by_text = {
        unique_texts[index]: findings
        for index, findings in scanner.find_in_texts(unique_texts, known_values).items()
    }
    results = []
    for scalar, labelled_text, stripped_text in zip(
        scalars, labelled_texts, stripped_texts, strict=True
    ):
        findings = _shift_findings(
            findings_by_text.get(labelled_text, ()), len(scalar.key) + len(": ")
        )
        result = FieldFindings(scalar.key, scalar.text, findings)
        if (stripped_findings := findings_by_text.get(stripped_text)) and _has_split_value(
            result, stripped_text, stripped_findings
        ):
            result = FieldFindings(scalar.key, stripped_text, stripped_findings)
        results.append((scalar, result))
    return {text: findings_by_text.get(text, ()) for text in texts}, results


def _iter_scalar_batches(value: bytes, judged_text: str) -> Iterator[list[_JsonScalar]]:
    judged_texts = TextBuffer.from_texts([judged_text])
    for lines, scalars in read_scalars([value], judged_texts, np.zeros(1, np.intp)):
        data = lines.data
        yield [
            _JsonScalar(start, end, "", judged_text)
            if is_skipped
            else _JsonScalar(
                start,
                end,
                decode_text(data[line_start : text_start - len(": ")]),
                decode_text(data[text_start:text_end]),
            )
            for _, start, end, line_start, text_start, text_end, is_skipped, _ in scalars.tolist()
        ]


def _encode_json_string(text: str) -> bytes:
    try:
        return msgspec.json.encode(text)
    except UnicodeEncodeError:
        # Python's backslash escape for a lone surrogate is also valid JSON.
        return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")


def _shift_findings(findings: Sequence[Finding], prefix_length: int) -> list[Finding]:
    """Return `findings` relative to the text after a prefix of `prefix_length` characters."""
    return [
        finding._replace(
            start=max(finding.start - prefix_length, 0), end=finding.end - prefix_length
        )
        for finding in findings
        if finding.end > prefix_length
    ]


def strip_tags(markup: str) -> str:
    return html.unescape(_TAG.sub("\n", _INLINE_TAG.sub("", markup)))


def _has_split_value(
    original: FieldFindings, plain_text: str, plain_findings: Sequence[Finding]
) -> bool:
    """Return whether `plain_text` has a sensitive value that is not found intact in `original`."""
    original_values = Counter(original.text[start:end] for start, end, *_ in original.findings)
    return (
        not Counter(plain_text[start:end] for start, end, *_ in plain_findings) <= original_values
    )
