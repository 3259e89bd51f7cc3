"""Digests of a record's fields, which show whether a failed update changed anything but its text.

The digests are stored in rows, so their computation is part of the state's format.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import translate
from functools import lru_cache
from hashlib import blake2b
from itertools import accumulate, chain, pairwise, starmap
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_gate.core.verdict import VERDICT_KEY
from stream_gate.pipeline.records import Fields
from stream_gate.sensitive.field_search import find_sensitive_records
from stream_gate.sensitive.rules import ALL_KINDS
from stream_gate.sensitive.scanner import ScannerConfig, SensitiveDataScanner
from stream_gate.sensitive.text_buffer import TextBuffer

_NAME_BYTES, _VALUE_BYTES = 4, 8
_ENTRY_BYTES = _NAME_BYTES + _VALUE_BYTES
# The fields of a wider record are not stored, so any failed update removes it from the index.
_MAX_FIELDS = 512
_MAX_DEPTH = 16
# The scan is outside the record's time limit, so a longer value is withheld without a scan.
_MAX_SCANNED_BYTES, _MAX_TEXT_CHARS = 2**12, 2**18
# Objects whose members are compared separately. Any other object is compared as one value.
_CONTAINER_PATHS = ("metadata", "meta")
_IGNORED_PATHS = (VERDICT_KEY, "title", "metadata.title", "meta.title", "warc_*", "file_error")
_WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TIME_NAME_PATTERN = re.compile(
    r"(?:.*[_@-])?(?:at|ts|time|timestamp|date|datetime|modified|updated|created|fetched|crawled)"
    r"(?:_(?:ms|us|ns|utc))?"
)
_TIME_VALUE_PATTERN = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,+Z -]*|\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT"
)
_DATE_PATTERN = re.compile(r"[\d:./ +TZ-]{8,}")
_MIN_EPOCH_SECONDS = 10**8
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_NULL_DIGEST = blake2b(b"null", digest_size=_VALUE_BYTES).digest()
_WITHHELD_DIGEST = bytes(_VALUE_BYTES)  # It equals the digest of no value.
_FULL_SCANNER_CONFIG = ScannerConfig(tuple(ALL_KINDS))


class _FieldRule(NamedTuple):
    path: str
    name_digest: bytes
    is_ignored: bool
    is_container: bool
    has_time_name: bool


class FieldDigester:
    """Digests every field except the text, title, status, timestamps and `volatile_paths`.

    `get_scanner` returns the current policy's scanner.
    """

    def __init__(
        self,
        fields: Fields,
        volatile_paths: Collection[str] = (),
        get_scanner: Callable[[], SensitiveDataScanner] = _FULL_SCANNER_CONFIG.get_scanner,
    ) -> None:
        self._get_scanner = get_scanner
        record_format = fields.record_format
        fallback_paths = record_format.fallback_paths
        ignored_paths = {
            *(fields.text, *fallback_paths.get(fields.text, ())),
            *(fields.status, *fallback_paths.get(fields.status, ())),
            *_IGNORED_PATHS,
            *record_format.fetch_detail_paths,
            *volatile_paths,
        } - {""}
        self._ignored_pattern = re.compile("|".join(map(translate, ignored_paths)))
        self._container_paths = {
            *_CONTAINER_PATHS,
            *(
                path[:index]
                for path in ignored_paths
                for index, character in enumerate(path)
                if character == "."
            ),
        }
        self._placeholder = record_format.unchanged_placeholder
        self._get_rule = lru_cache(maxsize=4096)(self._build_rule)

    def digest_fields(self, row: Mapping[str, Any] | None) -> bytes | None:
        """Return the digests of the name and the value of each field of `row`, concatenated.

        Return None if `row` has more than `_MAX_FIELDS` fields.
        """
        entries = self._list_fields(row or {})
        if len(entries) > _MAX_FIELDS:
            return None
        return b"".join([rule.name_digest + _digest_value(value) for rule, value in entries])

    def digest_nonsensitive_fields(
        self, rows: Sequence[Mapping[str, Any] | None], texts: Sequence[str] = ()
    ) -> list[bytes | None]:
        """Return `digest_fields` of each of `rows`, with the digests of sensitive values withheld.

        An unkeyed digest would confirm a guess of the value. A value that is sensitive in a row's
        item of `texts` is withheld in its fields too.
        """
        entries_by_row = [self._list_fields(row or {})[: _MAX_FIELDS + 1] for row in rows]
        members_by_row = [list(starmap(_encode_member, entries)) for entries in entries_by_row]
        try:
            flags = iter(_flag_sensitive_members(self._get_scanner(), members_by_row, texts))
        except TimeoutError:
            return [None] * len(rows)
        digests_by_row = [
            [
                rule.name_digest + (_WITHHELD_DIGEST if next(flags) else _digest_value(value))
                for rule, value in entries
            ]
            for entries in entries_by_row
        ]
        return [
            b"".join(digests) if len(digests) <= _MAX_FIELDS else None for digests in digests_by_row
        ]

    def find_field_name(self, row: Mapping[str, Any], name_digest: bytes) -> str:
        """Return the path of the field of `row` that has `name_digest`."""
        rules = (rule for rule, _ in self._list_fields(row))
        return next(rule.path for rule in rules if rule.name_digest == name_digest)

    def _list_fields(
        self, fields: Mapping[str, Any], prefix: str = ""
    ) -> list[tuple[_FieldRule, Any]]:
        entries = []
        for name, value in fields.items():
            rule = self._get_rule(prefix + name)
            if rule.is_ignored or _is_timestamp(value, has_time_name=rule.has_time_name):
                continue
            if rule.is_container and type(value) is dict:
                entries += self._list_fields(value, f"{rule.path}.")
            elif value is None or value != self._placeholder:
                entries.append((rule, value))
        return entries

    def _build_rule(self, path: str) -> _FieldRule:
        return _FieldRule(
            path,
            blake2b(path.encode(errors="surrogatepass"), digest_size=_NAME_BYTES).digest(),
            bool(self._ignored_pattern.match(path)),
            path in self._container_paths,
            _is_time_name(path.rpartition(".")[2]),
        )


def has_same_fields(fields: bytes | None, failed_fields: bytes | None) -> bool:
    """Return whether both are known, and none of `failed_fields` differs from `fields`."""
    if fields is None or failed_fields is None:
        return False
    return find_changed_field(fields, failed_fields) is None


def find_changed_field(fields: bytes, failed_fields: bytes) -> bytes | None:
    """Return the name digest of the first of `failed_fields` that differs from `fields`, or None.

    A field that `fields` lacks equals null.
    """
    values = dict(_split_entries(fields))
    return next(
        (
            name
            for name, value in _split_entries(failed_fields)
            if values.get(name, _NULL_DIGEST) != value
        ),
        None,
    )


def is_field_withheld(fields: bytes, name_digest: bytes) -> bool:
    return (name_digest, _WITHHELD_DIGEST) in _split_entries(fields)


def _split_entries(digests: bytes) -> Iterator[tuple[bytes, bytes]]:
    for start in range(0, len(digests), _ENTRY_BYTES):
        entry = digests[start : start + _ENTRY_BYTES]
        yield entry[:_NAME_BYTES], entry[_NAME_BYTES:]


def _encode_member(rule: _FieldRule, value: Any) -> bytes:
    member = {rule.path.rpartition(".")[2]: value}
    try:
        return _encode_sorted(member)
    except TypeError, ValueError, OverflowError:  # For example, a lone surrogate.
        return json.dumps(member, default=str).encode()


def _flag_sensitive_members(
    scanner: SensitiveDataScanner, members_by_row: Sequence[list[bytes]], texts: Sequence[str]
) -> list[bool]:
    """Return whether each of the one-member JSON objects is sensitive, or too long to scan."""
    members = list(chain.from_iterable(members_by_row))
    if not members:
        return []
    indices = {index for index, member in enumerate(members) if len(member) > _MAX_SCANNED_BYTES}
    members = [b"{}" if index in indices else member for index, member in enumerate(members)]
    no_texts = TextBuffer.from_texts([""])
    indices |= find_sensitive_records(scanner, members, no_texts, np.zeros(len(members), np.intp))
    bounds = pairwise(accumulate(map(len, members_by_row), initial=0))
    for (start, stop), text in zip(bounds, texts, strict=False):
        if text:
            group = [*map(bytes.decode, members[start:stop]), text[:_MAX_TEXT_CHARS]]
            indices.update(
                start + index for index in scanner.find_in_texts(group) if start + index < stop
            )
    return [index in indices for index in range(len(members))]


def _digest_value(value: Any) -> bytes:
    if type(value) is dict:
        value = _remove_timestamps(value, _MAX_DEPTH)
    try:
        encoded_value = _encode_sorted(value)
    except TypeError, ValueError, OverflowError:  # For example, a lone surrogate.
        encoded_value = ascii(value).encode()
    return blake2b(encoded_value, digest_size=_VALUE_BYTES).digest()


def _remove_timestamps(fields: dict[str, Any], depth: int) -> dict[str, Any]:
    return {
        name: _remove_timestamps(value, depth - 1) if depth and type(value) is dict else value
        for name, value in fields.items()
        if not _is_timestamp(value, has_time_name=_is_time_name(name))
    }


@lru_cache(maxsize=4096)
def _is_time_name(name: str) -> bool:
    return bool(_TIME_NAME_PATTERN.fullmatch(_WORD_BOUNDARY_PATTERN.sub("_", name[-64:]).lower()))


def _is_timestamp(value: Any, *, has_time_name: bool) -> bool:
    """Return whether `value` is a date and time, or a date or epoch time under a time's name."""
    if type(value) is str:
        return len(value) < 64 and bool(
            _TIME_VALUE_PATTERN.fullmatch(value)
            or (has_time_name and _DATE_PATTERN.fullmatch(value))
        )
    return has_time_name and type(value) in (int, float) and value >= _MIN_EPOCH_SECONDS
