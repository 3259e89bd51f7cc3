"""The Schema Registry wire format: a schema reference, followed by the payload.

The reference is a zero byte and a four-byte id, or the byte 1 and a 16-byte GUID.
"""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from uuid import UUID

import msgspec

from stream_gate.core.verdict import Issue

# Converts the payload that follows the schema id to JSON, or returns an `Issue`.
PayloadDecoder = Callable[[bytes], bytes | Issue]

# A schema's numeric id, or its GUID.
type SchemaId = int | UUID

_ID_PREFIX_BYTES, _GUID_PREFIX_BYTES = 5, 17
_NO_REGISTRY_ISSUE = Issue(
    "invalid_json",
    "The record starts with Confluent Schema Registry framing (a zero byte and a schema id). Set "
    "--schema-registry, or produce plain JSON.",
)
_PROTOBUF_ISSUE = Issue(
    "invalid_json",
    "The record is Protobuf in Confluent Schema Registry framing, which the gate does not read. "
    "Produce Avro or JSON.",
)


class _UndecodedValue(bytes):
    """A framed value that could not be converted to JSON: the original bytes and an `issue`."""

    issue: Issue


class DecodedKey(bytes):
    """A framed record key: the original bytes, and their conversion to `json`."""

    json: bytes


def parse_schema_id(value: bytes | None) -> SchemaId | None:
    """Return the schema id or GUID that `value` starts with, or None if it is not framed."""
    if value and value[0] == 1 and len(value) >= _GUID_PREFIX_BYTES:
        return UUID(bytes=value[1:_GUID_PREFIX_BYTES])
    if not value or value[0] or len(value) < _ID_PREFIX_BYTES or value[1] >= 0x80:
        return None
    return int.from_bytes(value[1:_ID_PREFIX_BYTES])


def decode_framed_value(value: bytes, decode_payload: PayloadDecoder | None) -> bytes:
    """Return the framed `value` as JSON, or as an `_UndecodedValue` if decoding fails.

    `decode_payload` is None if the schema id is not in the registry.
    """
    if decode_payload:
        result = decode_payload(value[_GUID_PREFIX_BYTES if value[0] else _ID_PREFIX_BYTES :])
    else:
        result = Issue(
            "unknown_schema", f"The Schema Registry has no schema {parse_schema_id(value)}."
        )
    if isinstance(result, bytes):
        return result
    undecoded_value = _UndecodedValue(value)
    undecoded_value.issue = result
    return undecoded_value


def is_decoded(value: bytes) -> bool:
    """Return whether `value`, a result of `decode_framed_value`, is JSON."""
    return not isinstance(value, _UndecodedValue)


def get_framing_error(value: bytes) -> Issue | None:
    """Return the `Issue` that explains why `value` is still framed, or None if it is not framed."""
    if isinstance(value, _UndecodedValue):
        return value.issue
    return _NO_REGISTRY_ISSUE if isinstance(parse_schema_id(value), int) else None


def create_payload_decoder(
    schema_response: Mapping[str, Any], referenced_schemas: Sequence[str]
) -> PayloadDecoder:
    """Return a payload decoder for `schema_response`, the registry's response for a schema id.

    JSON payloads are not validated against their schema.
    """
    schema_type = schema_response.get("schemaType") or "AVRO"
    if schema_type != "AVRO":
        return bytes if schema_type == "JSON" else lambda _: _PROTOBUF_ISSUE

    import fastavro

    try:
        named_schemas: dict[str, Any] = {}
        for schema_text in (*referenced_schemas, schema_response["schema"]):
            schema = fastavro.parse_schema(
                json.loads(schema_text, object_hook=_strip_logical_type), named_schemas
            )
    except Exception as error:  # noqa: BLE001 (fastavro raises many exception types)
        issue = Issue("unknown_schema", f"Its Avro schema cannot be read: {str(error)[:200]}.")
        return lambda _: issue

    def decode_payload(payload: bytes) -> bytes | Issue:
        stream = io.BytesIO(payload)
        try:
            record = msgspec.json.encode(fastavro.schemaless_reader(stream, schema, None))
        except Exception as error:  # noqa: BLE001 (its message could quote the document)
            cause = type(error).__name__
        else:
            if stream.tell() == len(payload):
                return record
            cause = "bytes are left over"
        return Issue("invalid_avro", f"The record does not match its Avro schema ({cause}).")

    return decode_payload


def _strip_logical_type(schema_node: dict[str, Any]) -> dict[str, Any]:
    """Remove any logical type except decimal from `schema_node`, so that timestamps stay numeric.

    Databases encode "never" as a timestamp outside the range of Python's `datetime`.
    """
    if schema_node.get("logicalType") != "decimal":
        schema_node.pop("logicalType", None)
    return schema_node
