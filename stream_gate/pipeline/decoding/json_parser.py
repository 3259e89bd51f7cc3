"""Parses a record's JSON object with bounded memory use, for any input."""

import json
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import Any

import msgspec

from stream_gate.core.verdict import Issue
from stream_gate.pipeline.decoding.framing import get_framing_error
from stream_gate.text.json_structure import MAX_NESTING_DEPTH, scan_json_structure

JsonObject = Mapping[str, Any]

# A record with more values than this is decoded without its large arrays and objects. They are
# still validated and copied to the output, but fields inside them cannot be read.
MAX_VALUES = 500_000

_MAX_DEPTH_ISSUE = Issue(
    "invalid_json", f"The record nests deeper than {MAX_NESTING_DEPTH} levels."
)
_MAX_VALUES_ISSUE = Issue(
    "record_too_large", f"The record has over {MAX_VALUES:,} values outside its large arrays."
)
_CONTAINER_TYPES = frozenset({dict, list})
_decode_strict = msgspec.json.Decoder(dict).decode
_validate_json = msgspec.json.Decoder(msgspec.Raw).decode


def parse_json_object(record_bytes: bytes) -> JsonObject | Issue:
    """Parse `record_bytes` as a JSON object, or return the `Issue` that explains the failure."""
    if len(record_bytes) > 2 * MAX_VALUES:
        if isinstance(stripped_bytes := _strip_large_containers(record_bytes), Issue):
            return get_framing_error(record_bytes) or stripped_bytes
        record_bytes = stripped_bytes
    try:
        json_object = _decode_strict(record_bytes)
    except ValueError, RecursionError:
        # msgspec rejects NaN and lone surrogates, which occur in real data.
        if isinstance(result := _decode_lenient(record_bytes), Issue):
            return result
        json_object = result
    is_flat = _CONTAINER_TYPES.isdisjoint(map(type, json_object.values()))
    return _MAX_DEPTH_ISSUE if not is_flat and _exceeds_max_depth(json_object) else json_object


def _strip_large_containers(record_bytes: bytes) -> bytes | Issue:
    """Empty the large containers of `record_bytes` if it has over `MAX_VALUES` values."""
    structure = scan_json_structure(record_bytes)
    if structure.is_too_deep:
        return _MAX_DEPTH_ISSUE
    if structure.value_count <= MAX_VALUES:
        return record_bytes
    if structure.small_value_count > MAX_VALUES:
        return _MAX_VALUES_ISSUE
    buffer = bytearray(record_bytes)
    for start, end in structure.large_containers.tolist():
        if issue := _validate_container(record_bytes[start:end]):
            return issue
        # Padding preserves the offsets in error messages.
        buffer[start:end] = b"[]".ljust(end - start)
    return bytes(buffer)


def _validate_container(container: bytes) -> Issue | None:
    # Replace the tokens that only the lenient decoder accepts with strict JSON of the same
    # validity.
    strict_json = container.replace(b"NaN", b"[ ]").replace(b"-Infinity", b"[ ]")
    strict_json = (
        strict_json.replace(b"Infinity", b"[ ]").replace(b"\\ud", b"\\u0").replace(b"\\uD", b"\\u0")
    )
    try:
        container.decode()
        _validate_json(strict_json)
    except UnicodeDecodeError:
        return Issue("invalid_encoding", "The record is not UTF-8, inside a large array or object.")
    except ValueError:
        return Issue("invalid_json", "The record is not JSON, inside a large array or object.")
    return None


def _decode_lenient(record_bytes: bytes) -> dict[str, Any] | Issue:
    if issue := get_framing_error(record_bytes):
        return issue
    try:
        value = json.loads(record_bytes.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError as error:
        return Issue("invalid_encoding", f"The record is not UTF-8, at byte {error.start}.")
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos}"
        return Issue("invalid_json", f"The record is not JSON: {cause}.")
    # Python limits integer length, because parsing takes quadratic time.
    except ValueError:
        return Issue("invalid_json", "The record holds an integer of thousands of digits.")
    except RecursionError:
        return _MAX_DEPTH_ISSUE
    if not isinstance(value, dict):
        return Issue("invalid_json", "The record is JSON, but not an object.")
    return value


def _exceeds_max_depth(json_object: dict[str, Any]) -> bool:
    # The decoder's recursion limit depends on the stack depth, so it would vary between callers.
    containers: list[Any] = [json_object]
    for _ in range(MAX_NESTING_DEPTH):
        containers = [
            child
            for parent in containers
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not containers:
            return False
    return True
