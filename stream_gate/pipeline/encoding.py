"""The last pipeline step: splices each verdict into the record's bytes, preserving all others."""

import json
import re
from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from typing import Any

import msgspec

from stream_gate.core.verdict import (
    OPTIONAL_FIELDS,
    VERDICT_FIELDS,
    VERDICT_KEY,
    Issue,
    VerdictColumns,
    to_json_value,
)
from stream_gate.pipeline.decoding.decoder import MAX_RETAINED_BYTES
from stream_gate.pipeline.decoding.json_parser import JsonObject
from stream_gate.text.json_structure import scan_json_structure

# ASCII output is valid UTF-8 even when an id or the clean text holds a lone surrogate.
to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_encode_json = msgspec.json.Encoder().encode
_VerdictStruct = msgspec.defstruct(
    "_Verdict",
    [(name, Any, None) if name in OPTIONAL_FIELDS else name for name in VERDICT_FIELDS],
    omit_defaults=True,
)
_IssueStruct = msgspec.defstruct(
    "_Issue", [(name, Any, None) for name in Issue._fields], omit_defaults=True
)
_VERDICT_KEY_BYTES = f'"{VERDICT_KEY}":'.encode()
_COMMA_AND_VERDICT_KEY = b"," + _VERDICT_KEY_BYTES
_OPEN_BRACE, _CLOSE_BRACE = b"{}"
_SHORT_KEY_PATTERN = re.compile(rb'\s*"(?:[^"\\]|\\.){0,80}"')


def encode_records(
    values: Sequence[bytes], json_objects: Sequence[JsonObject | None], verdicts: VerdictColumns
) -> list[bytes]:
    """Return the output records: each of `values`, with its verdict's `to_dict()` as a member."""
    encoded = _encode_verdicts(verdicts)
    return list(map(_splice_verdict_bytes, values, json_objects, encoded, strict=True))


def splice_verdict(value: bytes, json_object: JsonObject | None, verdict: str) -> bytes:
    """Return the record `value` with the JSON text `verdict` as its only `stream_gate` member."""
    return _splice_verdict_bytes(value, json_object, verdict.encode())


def _splice_verdict_bytes(value: bytes, json_object: JsonObject | None, verdict: bytes) -> bytes:
    if (
        json_object
        and VERDICT_KEY not in json_object
        and value[0] == _OPEN_BRACE
        and value[-1] == _CLOSE_BRACE
    ):
        return b"".join((value[:-1], _COMMA_AND_VERDICT_KEY, verdict, b"}"))
    if json_object is None:
        other_members = (
            b'"raw_base64":"%b"' % b64encode(value) if len(value) <= MAX_RETAINED_BYTES else b""
        )
    else:
        record = value.removeprefix(BOM_UTF8).strip() if json_object else b""
        other_members = (
            _remove_verdict_members(record) if VERDICT_KEY in json_object else record[1:-1]
        )
    return b"".join(
        (b"{", other_members, b"," if other_members else b"", _VERDICT_KEY_BYTES, verdict, b"}")
    )


def _encode_verdicts(verdicts: VerdictColumns) -> Iterator[bytes]:
    # msgspec would encode the named tuples as arrays.
    object_columns: dict[str, Any] = {
        "issues": [issues and list(starmap(_IssueStruct, issues)) for issues in verdicts.issues],
        "review": [review and to_json_value(review) for review in verdicts.review],
    }
    columns = replace(verdicts, **object_columns).columns
    for row, verdict in enumerate(map(_VerdictStruct, *columns, strict=True)):
        try:
            yield _encode_json(verdict)
        except UnicodeEncodeError, TypeError:  # A lone surrogate, or a NumPy scalar.
            yield to_json(verdicts[row].to_dict()).encode()


def _remove_verdict_members(record: bytes) -> bytes:
    """Return the members of `record` except `stream_gate`, even if escaped or repeated."""
    boundaries = [0, *scan_json_structure(record).comma_offsets.tolist(), len(record) - 1]
    members = (record[start + 1 : end] for start, end in pairwise(boundaries))
    return b",".join([member for member in members if not _is_verdict_member(member)])


def _is_verdict_member(member: bytes) -> bool:
    key_match = _SHORT_KEY_PATTERN.match(member)
    return key_match is not None and json.loads(key_match[0]) == VERDICT_KEY
