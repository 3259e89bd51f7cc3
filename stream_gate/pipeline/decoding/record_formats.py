"""The record formats of other tools, keyed by their `--format` name. See docs/inputs.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from stream_gate.pipeline.decoding.elements import ELEMENTS_KEY

DEFAULT_FIELD_PATHS = {
    "text": "text",
    "id": "doc_id",
    "source": "source",
    "url": "url",
    "language": "language",
    "language_confidence": "language_confidence",
    # The field that the WARC reader writes. `status` would collide with the status of a ticket.
    "status": "warc_http_status",
}


@dataclass(frozen=True, kw_only=True)
class RecordFormat:
    """The layout of a record. Its *row* is the nested object that holds the document's fields."""

    # The default field paths that differ from `DEFAULT_FIELD_PATHS`.
    field_paths: Mapping[str, str] = field(default_factory=dict)
    # Candidate paths of the row. The first that exists is used. If none exists, the row is the
    # record itself.
    row_paths: tuple[str, ...] = ()
    # Alternative paths for a field that the row lacks, searched in the row and then in the record.
    fallback_paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The field values that mark a record as a deletion, and the candidate paths of its row.
    deletion_markers: tuple[tuple[str, Any], ...] = ()
    deleted_row_paths: tuple[str, ...] = ()
    # The field values that mark a record as a truncation, and the paths that name its table.
    truncation_markers: tuple[tuple[str, Any], ...] = ()
    table_paths: tuple[str, ...] = ()
    # Patterns for the paths in the row that describe a fetch or a change, and not the document.
    fetch_detail_paths: tuple[str, ...] = ()
    # Candidate paths of the row's previous version in a change event.
    previous_row_paths: tuple[str, ...] = ()
    # The placeholder that replaces an unchanged text.
    unchanged_placeholder: str | None = None
    # Whether a record is a list of Unstructured's elements, which `elements.py` joins into its row.
    has_elements: bool = False
    # Whether the text may be an array of strings, which are its paragraphs.
    has_text_arrays: bool = False
    # The candidate paths and the type of the containers of records in an API response.
    wrapper_paths: tuple[tuple[str, ...], ...] = ()
    container_type: type[Any] = list
    # A record that has all the paths of any one signature is probably in this format.
    signatures: tuple[tuple[str, ...], ...] = ()

    def unwrap_response(self, response: object) -> dict[tuple[str, ...], list[Any]]:
        """Return the records at each of the `wrapper_paths` that `response` has."""
        records_by_path = {}
        for path in self.wrapper_paths:
            value = response
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, self.container_type):
                records_by_path[path] = list(value.values() if isinstance(value, dict) else value)
        return records_by_path


_FIRECRAWL_URL_PATH, _FIRECRAWL_STATUS_PATH = "metadata.sourceURL", "metadata.statusCode"
_FIRECRAWL_METADATA_DETAILS = (
    "error url scrape* index[I_]* content[T_]* proxy* cache* credits* concurrency* timezone "
    # Firecrawl copies these from the page's head, so an error page has its own.
    "description keywords language robots viewport favicon generator theme-color og[A-Z:_]* "
    "twitter:* dc[A-Z._]*"
)


def _add_payload_paths(*markers: tuple[str, Any]) -> tuple[tuple[str, Any], ...]:
    return (*markers, *((f"payload.{path}", value) for path, value in markers))


RECORD_FORMATS = {
    "langchain": RecordFormat(
        field_paths={"text": "page_content", "id": "id", "url": "metadata.url"},
        row_paths=("kwargs",),  # The layout that LangChain's `dumps` writes.
        fallback_paths={"metadata.url": ("metadata.source",)},
        signatures=(("page_content",), ("kwargs.page_content",)),
    ),
    "llamaindex": RecordFormat(
        field_paths={"id": "id_", "url": "metadata.url"},
        row_paths=("__data__",),
        fallback_paths={"text": ("text_resource.text",), "metadata.url": ("metadata.URL",)},
        fetch_detail_paths=("hash", "embedding", "start_char_idx", "end_char_idx"),
        wrapper_paths=(("docstore/data",),),
        container_type=dict,
        signatures=(("id_",), ("__data__.id_",)),
    ),
    # The API writes camelCase, and its Python client snake_case.
    "firecrawl": RecordFormat(
        field_paths={
            "text": "markdown",
            "id": _FIRECRAWL_URL_PATH,
            "url": _FIRECRAWL_URL_PATH,
            "status": _FIRECRAWL_STATUS_PATH,
        },
        row_paths=("data",),  # A single scraped page, or a webhook event.
        fallback_paths={
            "markdown": ("html", "rawHtml", "raw_html"),
            _FIRECRAWL_URL_PATH: ("metadata.source_url", "metadata.url", "url"),
            _FIRECRAWL_STATUS_PATH: ("metadata.status_code",),
        },
        fetch_detail_paths=(
            *("links", "images", "screenshot", "summary", "warning", "error", "success"),
            *(f"metadata.{name}" for name in _FIRECRAWL_METADATA_DETAILS.split()),
        ),
        # A search response groups its results by source. The Python client drops `data`.
        wrapper_paths=(("data",), ("data", "web"), ("data", "news"), ("web",), ("news",)),
        signatures=(
            ("markdown", "metadata"),
            ("data.markdown",),
            (_FIRECRAWL_URL_PATH,),
            ("metadata.source_url", "metadata.status_code"),
        ),
    ),
    "elasticsearch": RecordFormat(
        field_paths={"id": "_id"},
        row_paths=("_source",),
        fallback_paths={"_id": ("_id",)},
        has_text_arrays=True,
        wrapper_paths=(("hits", "hits"),),
        signatures=(("_source",),),
    ),
    "unstructured": RecordFormat(
        field_paths={"url": "metadata.url"},
        fallback_paths={"metadata.url": ("metadata.data_source.url",)},
        has_elements=True,
        signatures=((ELEMENTS_KEY,),),
    ),
    # The event is under `payload` if it comes with its schema. ExtractNewRecordState flattens it.
    "debezium": RecordFormat(
        field_paths={"id": "id"},
        row_paths=("payload.after", "after", "payload"),
        fallback_paths={"id": ("_id.$oid", "_id.$numberLong", "_id")},  # MongoDB ids.
        deletion_markers=_add_payload_paths(
            ("op", "d"), ("__op", "d"), ("__deleted", "true"), ("__deleted", True)
        ),
        truncation_markers=_add_payload_paths(("op", "t"), ("__op", "t")),
        table_paths=tuple(
            f"{prefix}source.{name}"
            for prefix in ("", "payload.")
            for name in ("db", "schema", "table", "collection")
        ),
        fetch_detail_paths=("__*",),
        deleted_row_paths=("payload.before", "before", "payload"),
        previous_row_paths=("payload.before", "before"),
        unchanged_placeholder="__debezium_unavailable_value",
        signatures=(("op", "after"), ("payload.op", "payload.after"), ("schema.fields", "payload")),
    ),
}
PLAIN_FORMAT = RecordFormat()
