"""The `secrets` fuzz target: the scanner, and the search and redaction of a JSON record."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np

from stream_gate.sensitive import rule_matcher
from stream_gate.sensitive.field_search import find_sensitive_records
from stream_gate.sensitive.json_scalars import read_scalars
from stream_gate.sensitive.record_redaction import RecordContent, redact_record
from stream_gate.sensitive.redaction import IncompleteRedactionError
from stream_gate.sensitive.rules import get_builtin_rules
from stream_gate.sensitive.scanner import ScannerConfig, SensitiveDataScanner
from stream_gate.sensitive.text_buffer import TextBuffer
from tests.fuzz.mutation import JSON_TOKENS, TEXT_TOKENS, mutate_sequence
from tests.support.sensitive import DEFAULT_FORMATS

SECRET_TOKENS = [
    *TEXT_TOKENS,
    *"=:@-_/\\'\"4<>\xad\u200b\ufffe\xa0",
    *("\x1b[0m", "password", " login ", "apiKey", '":"', "token ", "://", "1234 ", " -p", "twilio"),
]
ESCAPE_TOKENS = [*JSON_TOKENS, b"\\u", b"\\ud83d", b"\\ude00", b"123456789", b"k" * 128]


@cache
def get_unguarded_scanner():
    rules = [replace(rule, guard="", unless="", not_after="") for rule in get_builtin_rules()]
    with patch.object(rule_matcher, "get_builtin_rules", lambda: rules):
        return SensitiveDataScanner(ScannerConfig())


def fuzz_secrets(rng):
    scanner = ScannerConfig().get_scanner()
    samples = [generate(rng) for generate in rng.choices(list(DEFAULT_FORMATS.values()), k=3)]
    texts = [mutate_sequence(sample.text_with_context, SECRET_TOKENS, rng) for sample in samples]
    buffer = TextBuffer.from_texts(texts)
    findings_by_row = dict(scanner.find_in_buffer(buffer))
    assert findings_by_row == dict(get_unguarded_scanner().find_in_buffer(buffer))
    assert list(findings_by_row) == scanner.find_sensitive_rows(buffer)
    for row, text in enumerate(texts):
        findings = findings_by_row.get(row, [])
        assert dict(scanner.find_in_buffer(TextBuffer.from_texts([text]))).get(0, []) == findings
        assert all(0 <= finding.start < finding.end <= len(text) for finding in findings)

    record = {"text": "a", texts[0]: [texts[1], {"b": texts[2]}]}
    value = json.dumps(record, ensure_ascii=rng.random() < 0.5).encode(errors="backslashreplace")
    judged_texts, rows = TextBuffer.from_texts(["a"]), np.zeros(2, np.intp)
    find_sensitive_records(scanner, [value, b"{}"], judged_texts, rows)
    # A chain of values may exceed the limit on passes, and the pipeline then quarantines it.
    with suppress(IncompleteRedactionError):
        content, fields = redact_record(scanner, RecordContent(value, ["a"], "a"))
        assert json.loads(content.value)
        assert bool(fields) == (content.value != value)
    invalid_values = [mutate_sequence(value, ESCAPE_TOKENS, rng) for _ in rows]
    for lines, scalars in read_scalars(invalid_values, judged_texts, rows):
        assert (lines[scalars["text_end"]] == ord("\n")).all()
