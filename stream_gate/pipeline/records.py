"""A batch of decoded records in columnar form, and the mapping of their fields."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from stream_gate.core.document import (
    Document,
    DocumentColumns,
    DocumentLike,
    generate_id,
    make_missing_text_issue,
    require_collection,
    select_rows,
    to_mapping,
)
from stream_gate.core.verdict import Issue
from stream_gate.pipeline.decoding.elements import ELEMENTS_KEY, join_elements
from stream_gate.pipeline.decoding.json_parser import JsonObject, parse_json_object
from stream_gate.pipeline.decoding.record_errors import (
    DELETED_ISSUE,
    TEXT_UNCHANGED_ISSUE,
    TRUNCATED_ISSUE,
    DeletionIssue,
    get_file_error,
    get_http_status_error,
)
from stream_gate.pipeline.decoding.record_formats import (
    DEFAULT_FIELD_PATHS,
    PLAIN_FORMAT,
    RECORD_FORMATS,
    RecordFormat,
)
from stream_gate.sensitive.redaction import mask_texts
from stream_gate.sensitive.scanner import ScannerConfig

_UNSET: Any = None


@dataclass(frozen=True, slots=True)
class Fields:
    """The field name of each document attribute in a record's row. A name may be a dotted path.

    `format` is a key of `RECORD_FORMATS`. It locates the row in the record and supplies the default
    names.
    """

    text: str = _UNSET
    id: str = _UNSET
    source: str = _UNSET
    url: str = _UNSET
    language: str = _UNSET
    language_confidence: str = _UNSET
    status: str = _UNSET
    format: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in RECORD_FORMATS:
            raise ValueError(
                f"the format {self.format!r} is not one of {', '.join(RECORD_FORMATS)}"
            )
        for attribute, path in {**DEFAULT_FIELD_PATHS, **self.record_format.field_paths}.items():
            if getattr(self, attribute) is _UNSET:
                object.__setattr__(self, attribute, path)

    @property
    def record_format(self) -> RecordFormat:
        return RECORD_FORMATS[self.format] if self.format else PLAIN_FORMAT

    @property
    def paths(self) -> dict[str, str]:
        """The field path of each document attribute."""
        return {attribute: getattr(self, attribute) for attribute in DEFAULT_FIELD_PATHS}


@dataclass(slots=True)
class Records:
    """Decoded records. Steps never modify them, so several pipelines can judge one batch.

    `values` holds the records' bytes, and is empty for documents from the Python API.
    `json_objects` holds None for a record that is not a JSON object. Fields are read from `rows`,
    which equals `json_objects` unless a format is set. A record without a document has an entry in
    `errors` and an empty text.
    """

    fields: Fields
    values: list[bytes]
    json_objects: list[JsonObject | None]
    rows: list[JsonObject | None]
    documents: DocumentColumns
    errors: dict[int, Issue]

    @classmethod
    def from_json_objects(
        cls,
        fields: Fields,
        values: list[bytes],
        json_objects: list[JsonObject | None],
        errors: dict[int, Issue],
        fallback_ids: Sequence[str | None] = (),
    ) -> Self:
        """Extract the document from each of `json_objects`.

        `errors` holds the rows that are already known to have no document.
        """
        rows = (
            [json_object and extract_row(json_object, fields) for json_object in json_objects]
            if fields.format
            else json_objects
        )
        texts = extract_column(rows, fields.text)
        # Check the status before the text: a failed fetch often has a null text, but is not a
        # deletion.
        for row, status in enumerate(extract_column(rows, fields.status) if fields.status else ()):
            if (
                status is not None
                and row not in errors
                and (issue := get_http_status_error(status))
            ):
                errors[row] = issue
        for row, text in enumerate(texts):
            if not isinstance(text, str) and row not in errors:
                errors[row] = _get_text_error(json_objects[row] or {}, rows[row] or {}, fields)
        if placeholder := fields.record_format.unchanged_placeholder:
            errors |= {
                row: TEXT_UNCHANGED_ISSUE for row, text in enumerate(texts) if text == placeholder
            }
        metadata_paths = (
            fields.id,
            fields.source,
            fields.url,
            fields.language,
            fields.language_confidence,
        )
        documents = DocumentColumns.from_raw_values(
            texts, *[extract_column(rows, path) for path in metadata_paths]
        )
        ids = documents.declared_ids
        for row, fallback_id in enumerate(fallback_ids):
            ids[row] = ids[row] or fallback_id
        for row in errors:
            texts[row] = ""
            ids[row] = ids[row] or generate_id(
                values[row] if values else ascii(json_objects[row]).encode()
            )
        return cls(fields, values, json_objects, rows, documents, dict(sorted(errors.items())))

    @classmethod
    def from_documents(
        cls, documents: Iterable[DocumentLike], fields: Fields | None = None
    ) -> Self:
        """Build records from strings, `Document` objects, or mappings whose keys `fields` names."""
        return cls.from_json_objects(
            fields or _DEFAULT_FIELDS, [], list(map(to_mapping, require_collection(documents))), {}
        )

    def __len__(self) -> int:
        return len(self.json_objects)

    @property
    def valid_rows(self) -> Sequence[int]:
        """The indices of the records that contain a document."""
        rows = range(len(self))
        return [row for row in rows if row not in self.errors] if self.errors else rows

    def get_document(self, row: int) -> Document | None:
        return None if row in self.errors else self.documents[row]

    def get_column(self, path: str) -> list[Any]:
        """Return each record's value at the dotted `path`, or None where it is missing."""
        return extract_column(self.rows, path)

    def get_joined_rows(self) -> list[int]:
        """Return the indices of the documents whose text is joined from a list of parts."""
        record_format = self.fields.record_format
        if record_format.has_elements:
            parts = extract_column(self.json_objects, ELEMENTS_KEY)
        elif record_format.has_text_arrays:
            rows = [
                record and (_find_first_object(record, record_format.row_paths) or record)
                for record in self.json_objects
            ]
            parts = extract_column(rows, self.fields.text)
        else:
            return []
        return [row for row in self.valid_rows if isinstance(parts[row], list)]

    def select_rows(self, rows: Sequence[int]) -> Self:
        """Return the subset of these records at the indices `rows`."""
        if rows == range(len(self)):
            return self
        errors = {index: self.errors[row] for index, row in enumerate(rows) if row in self.errors}
        values = self.values and select_rows(self.values, rows)
        json_objects = select_rows(self.json_objects, rows)
        selected_rows = (
            json_objects if self.rows is self.json_objects else select_rows(self.rows, rows)
        )
        return type(self)(
            self.fields,
            values,
            json_objects,
            selected_rows,
            self.documents.select_rows(rows),
            errors,
        )


_DEFAULT_FIELDS = Fields()


def build_missing_text_issue(field_names: Iterable[str], field: str) -> Issue:
    """Return a `missing_text` issue for `field` that lists `field_names`.

    The names are redacted, because in a table without a header they are cell values.
    """
    redacted_names = mask_texts(
        ScannerConfig().get_scanner(), [str(name) for name in islice(field_names, 20)]
    )
    return make_missing_text_issue(dict.fromkeys(redacted_names), field)


def _get_text_error(record: JsonObject, row: JsonObject, fields: Fields) -> Issue:
    if _has_marker(record, fields.record_format.deletion_markers):
        return DELETED_ISSUE
    if file_error := get_file_error(row.get("file_error")):
        return file_error
    if _has_marker(record, fields.record_format.truncation_markers):
        return TRUNCATED_ISSUE
    issue = build_missing_text_issue(row, fields.text)
    parent_path, _, name = fields.text.rpartition(".")
    locations = (row, fields.text), (get_nested_value(row, parent_path), name)
    is_null = any(
        isinstance(container, Mapping) and container.get(key, ...) is None
        for container, key in locations
    )
    return DeletionIssue(*issue) if is_null else issue


def _has_marker(record: JsonObject, markers: Sequence[tuple[str, Any]]) -> bool:
    return any(get_nested_value(record, path) == value for path, value in markers)


def extract_row(record: JsonObject, fields: Fields) -> JsonObject:
    """Return the object in `record` that holds the document's fields.

    A deletion gets a null text.
    """
    record_format = fields.record_format
    if record_format is PLAIN_FORMAT:
        return record
    if record_format.has_elements:
        record = join_elements(record)
    is_deletion = _has_marker(record, record_format.deletion_markers)
    row = dict(
        _find_first_object(
            record, record_format.deleted_row_paths if is_deletion else record_format.row_paths
        )
        or record
    )
    for name, fallback_paths in record_format.fallback_paths.items():
        if get_nested_value(row, name) is None:
            # In these formats null marks a field that was not requested, not a deletion.
            row.pop(name, None)
            if (value := _find_first_value((row, record), fallback_paths)) is not None:
                row[name] = value
    if record_format.has_text_arrays and _is_string_array(
        paragraphs := get_nested_value(row, fields.text)
    ):
        row[fields.text] = "\n\n".join(filter(None, paragraphs))
    if is_deletion:
        row[fields.text] = None
    return row


def _is_string_array(value: object) -> bool:
    """Return whether `value` is a list of strings and nulls that has at least one string."""
    return isinstance(value, list) and set(map(type, value)) - {type(None)} == {str}


def join_unchanged_fields(value: bytes, previous_row: JsonObject, fields: Fields) -> bytes:
    """Return the change event `value` with each placeholder's value taken from `previous_row`.

    All other bytes are preserved.
    """
    placeholder = fields.record_format.unchanged_placeholder
    for name, previous_value in previous_row.items():
        pattern = rb'(%b\s*:\s*)"%b"' % (
            re.escape(json.dumps(name, ensure_ascii=False).encode(errors="replace")),
            (placeholder or "").encode(),
        )
        if re.search(pattern, value):
            replacement = json.dumps(previous_value).encode().replace(b"\\", b"\\\\")
            value = re.sub(pattern, rb"\g<1>" + replacement, value)
    return value


def _find_first_object(record: JsonObject, paths: Sequence[str]) -> JsonObject | None:
    """Return the first non-empty object at one of `paths`, or None.

    The object may be wrapped in a one-element array, or be encoded as a JSON string.
    """
    for path in paths:
        value = get_nested_value(record, path)
        if isinstance(value, list) and len(value) == 1:
            (value,) = value
        elif isinstance(value, str) and value.startswith("{"):
            value = parse_json_object(value.encode(errors="backslashreplace"))
        if value and isinstance(value, dict):
            return value
    return None


def _find_first_value(json_objects: Sequence[JsonObject], paths: Sequence[str]) -> Any:
    for json_object in json_objects:
        for path in paths:
            if (value := get_nested_value(json_object, path)) is not None:
                return value
    return None


def extract_column(json_objects: Sequence[JsonObject | None], path: str) -> list[Any]:
    """Return the value at the dotted `path` in each of `json_objects`, or None if missing."""
    if "." in path:
        return [get_nested_value(record, path) if record else None for record in json_objects]
    return [record.get(path) if record else None for record in json_objects]


def get_nested_value(json_object: JsonObject, path: str) -> Any:
    """Return the value at the dotted `path`, or None. A key that equals `path` takes precedence."""
    if "." not in path or path in json_object:
        return json_object.get(path)
    value: Any = json_object
    for name in path.split("."):
        # Test the exact type first, because `isinstance(value, Mapping)` is ten times slower.
        if type(value) is not dict and (value is None or not isinstance(value, Mapping)):
            return None
        value = value.get(name)
    return value
