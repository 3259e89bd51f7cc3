"""The `Document` type, its columnar batch form, and helpers for ids and URLs."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from numbers import Real
from typing import Any, Self, TypeGuard
from urllib.parse import urlsplit

from stream_gate.core.verdict import Issue


@dataclass(slots=True)
class Document:
    """A text and the metadata from its record.

    `language` is the value that the record declares. If it is None, the gate detects the language.
    A declared language has confidence 1 unless `language_confidence` is set.
    """

    text: str
    doc_id: str | None = None
    source: str | None = None
    url: str | None = None
    language: str | None = None
    language_confidence: float | None = None

    @property
    def id(self) -> str:
        """`doc_id` if it is set, else a hash of `url` and `text`."""
        return self.doc_id or _generate_document_id(self.url, self.text)


DocumentLike = Document | str | Mapping[str, Any]


@dataclass(slots=True)
class DocumentColumns:
    """A batch of documents, with one list per `Document` field.

    `declared_sources` excludes the sources that are derived from a URL.
    """

    texts: list[str]
    declared_ids: list[str | None]
    declared_sources: list[str | None]
    urls: list[str | None]
    languages: list[str | None]
    confidences: list[float | None]
    # Cached manually, because `functools.cached_property` does not work with slots.
    _ids: list[str] | None = field(default=None, init=False)
    _sources: list[str | None] | None = field(default=None, init=False)

    @classmethod
    def from_raw_values(cls, texts: list[str], *metadata_columns: list[Any]) -> Self:
        """Build a batch from raw field values. A value of the wrong type or range becomes None."""
        converters = to_label, to_label, to_label, to_label, _parse_fraction
        return cls(texts, *map(_convert_values, converters, metadata_columns, strict=True))

    @property
    def ids(self) -> list[str]:
        """Each document's declared id, or else a hash of its URL and text."""
        if self._ids is None:
            rows = zip(self.declared_ids, self.urls, self.texts, strict=True)
            self._ids = [
                declared_id or _generate_document_id(url, text) for declared_id, url, text in rows
            ]
        return self._ids

    @property
    def sources(self) -> list[str | None]:
        if self._sources is None:
            rows = zip(self.declared_sources, self.urls, strict=True)
            self._sources = [source or (parse_host(url) if url else None) for source, url in rows]
        return self._sources

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, row: int) -> Document:
        document = Document(*(column[row] for column in self._columns))
        document.source = self.sources[row]
        return document

    def select_rows(self, rows: Sequence[int]) -> Self:
        return type(self)(*(select_rows(column, rows) for column in self._columns))

    @property
    def _columns(self) -> tuple[list[Any], ...]:
        return (
            self.texts,
            self.declared_ids,
            self.declared_sources,
            self.urls,
            self.languages,
            self.confidences,
        )


def select_rows[Item](column: list[Item], rows: Sequence[int]) -> list[Item]:
    if isinstance(rows, range):
        return column[rows.start : rows.stop : rows.step]
    return [column[row] for row in rows]


def to_mapping(document: DocumentLike) -> Mapping[str, Any]:
    """Return `document` as a record mapping whose keys are the fields of `Document`."""
    if isinstance(document, str):
        return {"text": document}
    if isinstance(document, Document):
        return {name: getattr(document, name) for name in Document.__slots__}
    if not isinstance(document, Mapping):
        raise TypeError("a document must be a str, a Document, or a mapping with a str in 'text'")
    return document


def get_text(document: DocumentLike) -> str:
    """Return the text of `document`. Raise ValueError if it has none."""
    record = to_mapping(document)
    if not isinstance(text := record.get("text"), str):
        raise ValueError(make_missing_text_issue(record, "text").message)
    return text


def require_collection[Item](items: Iterable[Item]) -> Iterable[Item]:
    """Return `items`, or raise TypeError if it is a single str or mapping.

    Those would be iterated as characters or keys.
    """
    if isinstance(items, str | Mapping):
        raise TypeError(f"expected a list or other iterable, not a single {type(items).__name__}")
    return items


def make_missing_text_issue(record: Mapping[str, Any], field: str) -> Issue:
    """Return the `missing_text` issue for a `record` that has no text in `field`."""
    field_names = ", ".join(ascii(str(name)[:40]) for name in islice(record, 20)) or "none"
    return Issue(
        "missing_text",
        f"The record has no text in the field {field!r}. Its fields are: {field_names}.",
    )


def generate_id(*parts: bytes) -> str:
    """Return the first 32 hex digits of the SHA-256 of the concatenated `parts`."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest()[:32]


def _generate_document_id(url: str | None, text: str) -> str:
    return generate_id(*(part.encode(errors="surrogatepass") for part in (url or "", "\0", text)))


def _convert_values(convert_value: Callable[[object], Any], values: list[Any]) -> list[Any]:
    return [None if value is None else convert_value(value) for value in values]


def _parse_fraction(value: object) -> float | None:
    if isinstance(value, str):  # CSV values may use a decimal comma.
        with suppress(ValueError):
            value = float(value.replace(",", "."))
    return float(value) if _is_number(value) and 0 <= value <= 1 else None


def to_label(value: object) -> str | None:
    """Return a non-empty string or finite number as a string, and None for any other `value`."""
    if isinstance(value, str):
        return value or None
    return str(value) if _is_number(value) and -math.inf < value < math.inf else None


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def parse_host(url: str) -> str | None:
    """Return the lower-case host of `url`, whose scheme is optional."""
    url = url.strip()
    has_authority = "://" in url.partition("?")[0] or url.startswith("//")
    try:
        return urlsplit(url if has_authority else f"//{url}").hostname
    except ValueError:
        return None


def parse_domain(url: str) -> str | None:
    """Return the host of `url` normalised for domain lists: IDNA-encoded, with no trailing dot."""
    try:
        return (parse_host(url) or "").rstrip(".").encode("idna").decode() or None
    except UnicodeError:
        return parse_host(url)


def list_domain_suffixes(host: str) -> list[str]:
    """Return `host` and each of its parent domains, longest first."""
    labels = host.rsplit(".", 127)  # DNS allows at most 127 labels.
    return [".".join(labels[start:]) for start in range(len(labels))]
