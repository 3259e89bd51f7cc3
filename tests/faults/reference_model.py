"""A minimal reference model of the index update rules, independent of the product's code."""

import json
from enum import Enum
from typing import NamedTuple

_IGNORED_FIELDS = ("text", "status", "n")


class IndexEffect(Enum):
    """The effect that an input record should have on its document in the index."""

    UPSERT = "a new version of the document"
    DELETE = "the document was deleted"
    FAIL = "the fetch or the producer failed"
    PURGE = "the document was deleted through another partition, and never returns"


class SentRecord(NamedTuple):
    """An input record. `document_key` identifies its document, or is None if it has no identity."""

    key: bytes | None
    value: bytes | None
    document_key: bytes | None
    index_effect: IndexEffect


def compute_expected_index(sent_records, kept_positions):
    """Return the input position of each document's indexed version.

    A position is (topic generation, partition, offset). `sent_records` is keyed by position, and
    `kept_positions` has those of the records that were passed or flagged.
    """
    index = {}
    for position, record in sorted(sent_records.items()):
        if record.index_effect is IndexEffect.UPSERT and position in kept_positions:
            index[record.document_key] = position
        elif record.index_effect is not IndexEffect.FAIL:
            index.pop(record.document_key, None)
        elif record.document_key in index:
            indexed_fields = _parse_fields(sent_records[index[record.document_key]].value)
            if not _parse_fields(record.value).items() <= indexed_fields.items():
                del index[record.document_key]
    for record in sent_records.values():
        if record.index_effect is IndexEffect.PURGE:
            index.pop(record.document_key, None)
    index.pop(None, None)
    return index


def _parse_fields(value):
    """Return the fields of `value` that a failed update must not change."""
    try:
        fields = json.loads(value.decode("utf-8-sig"))
    except ValueError, RecursionError:
        return {}
    if not isinstance(fields, dict) or b"[" * 1000 in value:
        return {}
    return {name: field for name, field in fields.items() if name not in _IGNORED_FIELDS}
