"""Reads the pages of a WARC or WET archive as JSON records."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, BinaryIO

import pyarrow
from warcio.archiveiterator import UnseekableYetTellable, WARCIterator
from warcio.bufferedreaders import BufferedReader, ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecord

from stream_gate.corpus.readers.html_reader import decode_html
from stream_gate.corpus.readers.rows import Row, build_unreadable_error, encode_flat_record
from stream_gate.pipeline.decoding.decoder import MAX_RETAINED_BYTES
from stream_gate.pipeline.records import Fields

log = logging.getLogger(__name__)

_CONTENT_RECORD_TYPES = frozenset({"response", "resource", "conversion"})
# These types refer to a page or hold a part of one, and cannot be judged.
_SKIPPED_RECORD_TYPES = frozenset({"revisit", "continuation"})
# Crawlers store their own logs, settings and renderings under these URI schemes.
_METADATA_SCHEMES = ("metadata:", "urn:", "dns:", "whois:")
_CONTENT_RANGE_PATTERN = re.compile(r"bytes 0-(\d{1,18})/(\d{1,18})")
_TEXT_MEDIA_TYPES = ("text/html", "application/xhtml+xml", "text/plain", "text/markdown")
# The content encodings that warcio decompresses, and those that pyarrow does.
_WARCIO_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate"}
_ARROW_CODECS = {"br": "brotli", "zstd": "zstd"}


class _TruncationAwareStream(UnseekableYetTellable):  # type: ignore[misc]
    """A stream that reports truncation. warcio would treat `EOFError` as the end of the archive."""

    def read(self, size: int = -1) -> Any:
        try:
            return super().read(size)
        except EOFError as error:
            raise ArchiveLoadFailed("truncated archive") from error


class _QuietWarcIterator(WARCIterator):  # type: ignore[misc]
    INC_RECORD = ""  # Suppresses a warning that would print a line of page content.


def read_warc(
    stream: BinaryIO, origin: str, fields: Fields, skipped_counts: Counter[str]
) -> Iterator[Row]:
    """Yield each HTML or text page in `stream`, and count the others by reason in `skipped_counts`.

    Row numbers count WARC records of every type.
    """
    record_number, file_skipped_counts = 0, Counter[str]()
    try:
        for record in (archive := _QuietWarcIterator(source := _TruncationAwareStream(stream))):
            json_object = None
            if skip_reason := _get_skip_reason(record):
                file_skipped_counts[skip_reason] += 1
            elif record.rec_type in _CONTENT_RECORD_TYPES:
                json_object = _convert_record(record, fields)
            archive.read_to_end()
            content_length = record.rec_headers.get_header("Content-Length", "")
            if not content_length.isdecimal() or record.raw_stream.limit or archive.err_count:
                raise ArchiveLoadFailed("record length differs from Content-Length")
            record_number += 1
            if json_object:
                yield Row(encode_flat_record(json_object), origin, "record", record_number)
        if archive.offset < source.tell():
            raise ArchiveLoadFailed("truncated archive")
    # warcio raises `AttributeError` for a record that is truncated within its headers.
    except (ArchiveLoadFailed, AttributeError) as error:
        cause = "the next one is damaged or cut short"
        raise build_unreadable_error(
            f"{origin} as WARC: after record {record_number}, {cause}."
        ) from error
    if file_skipped_counts:
        counts = (f"{count} {reason}" for reason, count in sorted(file_skipped_counts.items()))
        log.warning("Left out records of %r that have no page: %s.", origin, ", ".join(counts))
        skipped_counts.update(file_skipped_counts)


def _get_skip_reason(record: ArcWarcRecord) -> str | None:
    """Return why a record that may look like a page is not one, or None."""
    if record.rec_type not in _CONTENT_RECORD_TYPES:
        return record.rec_type if record.rec_type in _SKIPPED_RECORD_TYPES else None
    if record.rec_headers.get_header("WARC-Target-URI", "").lower().startswith(_METADATA_SCHEMES):
        return "metadata"
    return None if _get_media_type(record).lower().startswith(_TEXT_MEDIA_TYPES) else "not_text"


def _get_media_type(record: ArcWarcRecord) -> str:
    return (record.http_headers or record.rec_headers).get_header("Content-Type") or "text/html"


def _convert_record(record: ArcWarcRecord, fields: Fields) -> dict[str, Any]:
    warc_headers = record.rec_headers
    json_object = {
        fields.id: warc_headers.get_header("WARC-Record-ID"),
        fields.url: warc_headers.get_header("WARC-Target-URI"),
        "fetched_at": warc_headers.get_header("WARC-Date"),
        "warc_truncated": warc_headers.get_header("WARC-Truncated"),
        fields.status: _get_status(record),
        fields.text: _read_body_text(record),
    }
    return {name: value for name, value in json_object.items() if name and value is not None}


def _get_status(record: ArcWarcRecord) -> int | None:
    """Return the HTTP status of `record`. A success is 206 exactly when the body is incomplete."""
    http_headers, warc_headers = record.http_headers, record.rec_headers
    status_text = http_headers.get_statuscode() if http_headers else ""
    status = int(status_text) if status_text.isdecimal() and len(status_text) == 3 else None
    if status == HTTPStatus.PARTIAL_CONTENT:
        match = _CONTENT_RANGE_PATTERN.fullmatch(http_headers.get_header("Content-Range", ""))
        if match and int(match[1]) + 1 == int(match[2]):
            status = HTTPStatus.OK.value
    is_partial = any(
        warc_headers.get_header(name) is not None
        for name in ("WARC-Truncated", "WARC-Segment-Number")
    )
    is_success = status is None or status // 100 == 2
    return HTTPStatus.PARTIAL_CONTENT.value if is_partial and is_success else status


def _read_body_text(record: ArcWarcRecord) -> str | None:
    """Return the decoded body of `record`, or None if it cannot be decompressed."""
    codings = _get_codings(record, "Content-Encoding") + _get_codings(record, "Transfer-Encoding")
    compression = next((name for name in codings if name not in ("chunked", "identity")), "")
    if codec := _ARROW_CODECS.get(compression):
        compressed_body = ChunkedDataReader(record.raw_stream).read(MAX_RETAINED_BYTES)
        try:
            decompressor = pyarrow.CompressedInputStream(
                pyarrow.BufferReader(compressed_body), codec
            )
            body = decompressor.read(MAX_RETAINED_BYTES)
        except OSError:
            return None
    else:
        reader_class = ChunkedDataReader if "chunked" in codings else BufferedReader
        reader = reader_class(record.raw_stream, decomp_type=_WARCIO_CODECS.get(compression))
        body = reader.read(MAX_RETAINED_BYTES)
    return decode_html(body, _get_media_type(record))


def _get_codings(record: ArcWarcRecord, header_name: str) -> list[str]:
    """Return the lowercased items of an HTTP header. warcio accepts only one, in lowercase."""
    value: str = record.http_headers.get_header(header_name, "") if record.http_headers else ""
    return value.lower().replace(",", " ").split()
