"""`FIELD=VALUE` conditions on a record, for `--where` and for the limit of a token.

A field and its value are compared as one hash, so that the cache can index every field without
another copy of its content.
"""

import hashlib
import json
import shlex
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from stream_gate.core.errors import RefusalError
from stream_gate.pipeline.records import Records

MAX_CONDITIONS, MAX_CONDITION_CHARS, MAX_RECORD_VALUES = 100, 1000, 1000

_Field = tuple[str, str]  # A dotted path, and one of its values as text.


@dataclass(frozen=True, slots=True)
class FieldFilter:
    """A conjunction of `clauses`. A clause has a path, and matches any one of its values."""

    clauses: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @classmethod
    def from_conditions(cls, conditions: Iterable[str]) -> Self:
        """Parse `FIELD=VALUE` strings. Those with the same field are alternatives."""
        values_by_path = defaultdict(list)
        for count, condition in enumerate(conditions, 1):
            path, _, value = condition.partition("=")
            if not (path and value):
                raise _make_syntax_error("a condition has no field or no value.")
            if count > MAX_CONDITIONS or len(condition) > MAX_CONDITION_CHARS:
                raise _make_syntax_error(
                    f"the maximum is {MAX_CONDITIONS} conditions, of {MAX_CONDITION_CHARS:,} "
                    "characters each."
                )
            values_by_path[path].append(value)
        return cls(tuple((path, tuple(values)) for path, values in values_by_path.items()))

    @classmethod
    def from_line(cls, line: str) -> Self:
        """Parse conditions that are separated by white space, and quoted as in a shell."""
        try:
            return cls.from_conditions(shlex.split(line))
        except ValueError as error:
            raise _make_syntax_error("a quote or an escape is not closed.") from error

    def __bool__(self) -> bool:
        return bool(self.clauses)

    def __and__(self, other: Self) -> Self:
        return type(self)(self.clauses + other.clauses)

    def __str__(self) -> str:
        return shlex.join(f"{path}={value}" for path, values in self.clauses for value in values)

    def compute_clause_hashes(self) -> list[list[int]]:
        """Return the hashes of each clause. A matching record has one hash from every list."""
        return [[_hash_field(path, value) for value in values] for path, values in self.clauses]

    def matches_record(self, decoded: Records) -> bool:
        """Return whether the one-row batch `decoded` matches."""
        field_hashes = compute_field_hashes(decoded)
        return not any(map(field_hashes.isdisjoint, self.compute_clause_hashes()))


def compute_field_hashes(decoded: Records) -> set[int]:
    """Return a hash of each field and value of the one-row batch `decoded`.

    As in a policy's rules, `source` also has the document's source, which may be its URL's host.
    """
    fields = list(islice(_iter_fields(decoded.rows[0] or {}), MAX_RECORD_VALUES))
    if source := decoded.documents.sources[0]:
        fields.append(("source", source))
    return {_hash_field(*field) for field in fields if len(field[1]) < MAX_CONDITION_CHARS}


def _iter_fields(row: Mapping[str, Any]) -> Iterator[_Field]:
    """Yield the scalars of `row` breadth first, so that no large array displaces a shallow one."""
    pending_items = deque[Iterable[tuple[str, Any]]]([row.items()])
    while pending_items:
        for path, value in pending_items.popleft():
            if value is None or len(path) > MAX_CONDITION_CHARS:
                continue
            if not isinstance(value, dict | list):
                yield path, value if isinstance(value, str) else json.dumps(value)
            elif value and len(pending_items) < MAX_RECORD_VALUES:
                pending_items.append(_iter_children(path, value))


def _iter_children(path: str, container: dict[str, Any] | list[Any]) -> Iterator[tuple[str, Any]]:
    if isinstance(container, dict):
        return ((f"{path}.{name}", value) for name, value in container.items())
    return ((path, value) for value in container if type(value) is not float)  # Skip embeddings.


def _hash_field(path: str, value: str) -> int:
    hash_input = f"{len(path)} {path}{value}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(hash_input, digest_size=8).digest(), signed=True)


def _make_syntax_error(cause: str) -> RefusalError:
    remedy = 'Write FIELD=VALUE, and quote a value with spaces: team="Site search".'
    return RefusalError("where_invalid", cause, remedy)
