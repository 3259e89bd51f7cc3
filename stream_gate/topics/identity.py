"""Document identity: whether the Kafka key or the id groups records as versions of a document."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from stream_gate.core.document import to_label
from stream_gate.pipeline.decoding.framing import DecodedKey
from stream_gate.pipeline.decoding.json_parser import JsonObject, parse_json_object
from stream_gate.pipeline.encoding import to_json
from stream_gate.pipeline.records import Fields, Records, get_nested_value
from stream_gate.topics.state.row import hash_value

SHARED_KEY_REMEDY = (
    "An index keyed by the Kafka key keeps only the last of them. If they are different "
    "documents, set --identity id. If they are versions of one document, set --identity key."
)
KEY_COLLISION_REMEDY = (
    "If each input topic has its own documents, set --key-scope topic. If a key means the same "
    "document in all of them, set --key-scope global."
)


class IdentityMode(StrEnum):
    """The values of `--identity`. If it is unset, the key is used and shared keys are reported."""

    KEY = "key"
    ID = "id"


class KeyScope(StrEnum):
    """The values of `--key-scope`. If it is unset, keys are global and collisions are reported."""

    TOPIC = "topic"
    GLOBAL = "global"


def extract_record_ids(records: Records, keys: Sequence[bytes | None]) -> list[bytes | None]:
    """Return the id field of each of `records`, or else its URL if it has one of `keys`.

    Chunks of one page may share a URL, so a URL does not identify a record without a key.
    """
    documents = records.documents
    columns = records.get_column(records.fields.id), documents.declared_ids, documents.urls, keys
    record_ids = [
        record_id if to_label(field_value) else None if key is None else url
        for field_value, record_id, url, key in zip(*columns, strict=True)
    ]
    return [encode_id(record_id) if record_id else None for record_id in record_ids]


def get_page_url(records: Records, row: int, record_id: bytes | None) -> str | None:
    """Return the URL of `row` if it is `record_id`, the result of `extract_record_ids`."""
    url = records.documents.urls[row]
    return url if url and encode_id(url) == record_id else None


def encode_id(record_id: str) -> bytes:
    return record_id.encode(errors="surrogatepass")


def get_key_value(key: bytes) -> bytes:
    """Return `key`, or its fields that are not null if it was decoded with a schema.

    The result does not depend on the schema's id, or on the order of its fields.
    """
    if not isinstance(key, DecodedKey):
        return key
    if not isinstance(members := parse_json_object(key.json), dict):
        return key.json
    return to_json(
        {name: members[name] for name in sorted(members) if members[name] is not None}
    ).encode()


def extract_key_id(key: bytes | None, fields: Fields) -> bytes | None:
    """Return the document id in the `key` of a database change event, or None.

    A tombstone and a MongoDB delete event have the id only there.
    """
    if key is None or not fields.record_format.table_paths:
        return None
    members: Any = parse_json_object(key.json if isinstance(key, DecodedKey) else key)
    if isinstance(members, dict) and "schema" in members:
        members = members.get("payload")
    if not isinstance(members, dict):
        return None
    value = members.get(fields.id, members.get("id") if fields.id == "_id" else None)
    # MongoDB's connector writes the id as a string of extended JSON.
    if isinstance(value, str) and value.startswith(("{", '"')):
        parsed = parse_json_object(b'{"id":%b}' % encode_id(value))
        value = parsed.get("id") if isinstance(parsed, dict) else value
    if isinstance(value, dict):
        value = value.get("$oid", value.get("$numberLong"))
    return encode_id(label) if (label := to_label(value)) else None


def compute_table_hash(record: JsonObject | None, topic: str, fields: Fields) -> int:
    """Return a hash of the table of the change event `record` from `topic`, or 0 for any other."""
    if not (paths := fields.record_format.table_paths):
        return 0
    names = [to_label(get_nested_value(record or {}, path)) for path in paths]
    return hash_value(to_json([topic, *filter(None, names)]).encode())


def resolve_document_ids(
    identity: IdentityMode | None,
    keys: Sequence[bytes | None],
    record_ids: Sequence[bytes | None],
    fields: Fields,
) -> list[bytes | None]:
    """Return the id that identifies each record's document, or None where its key does."""
    if identity is IdentityMode.ID:
        return [
            record_id or extract_key_id(key, fields) or key
            for key, record_id in zip(keys, record_ids, strict=True)
        ]
    return [
        record_id if key is None else None for key, record_id in zip(keys, record_ids, strict=True)
    ]
