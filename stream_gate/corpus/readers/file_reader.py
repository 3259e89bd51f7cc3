"""Opens a file, detects its compression and format, and calls the matching reader."""

import bz2
import io
import lzma
import os
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from isal import igzip
from isal.igzip_lib import IsalError
from w3lib.encoding import read_bom

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.readers import paths
from stream_gate.corpus.readers.csv_reader import read_csv
from stream_gate.corpus.readers.document_reader import read_document
from stream_gate.corpus.readers.element_reader import group_elements
from stream_gate.corpus.readers.html_reader import decode_html
from stream_gate.corpus.readers.json_reader import (
    is_mostly_json,
    read_json,
    starts_with_json_object,
)
from stream_gate.corpus.readers.rows import (
    Chunk,
    ChunkIterator,
    DeferredRow,
    Row,
    build_unreadable_error,
    encode_record,
    flatten_chunks,
)
from stream_gate.pipeline.decoding.decoder import MAX_RETAINED_BYTES
from stream_gate.pipeline.decoding.record_errors import MAX_FILE_BYTES
from stream_gate.pipeline.records import Fields

_BUFFER_BYTES = 2**18
_HEAD_BYTES = 4096
# A small file may unpack to a text of the maximum size, so a batch holds only a few files.
_MIN_DOCUMENT_FILE_WEIGHT = 2**17
_ZSTD_MAGIC = (
    b"\x28\xb5\x2f\xfd",
    *(b"%c*M\x18" % skippable_frame_byte for skippable_frame_byte in range(0x50, 0x60)),
)
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # zstd --long=31
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b",): igzip.open,
    _ZSTD_MAGIC: partial(zstd.open, options=_ZSTD_OPTIONS),
    (b"\xfd7zXZ",): lzma.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
}
_READ_ERRORS: tuple[Any, ...] = (OSError, EOFError, IsalError, zstd.ZstdError, lzma.LZMAError)
_ZIP_OR_LZ4_MAGIC = (b"PK\x03\x04", b"\x04\x22\x4d\x18")
_TAR_MAGIC, _TAR_OFFSET = (b"ustar\0", b"ustar  \0"), 257


def read_rows(
    path: Path, fields: Fields, *, fallback_to_text: bool = False
) -> Iterator[tuple[Row, int]]:
    """Yield each record of `path`, with the number of bytes read so far.

    With `fallback_to_text`, a file in an unknown format is read as one plain text document.
    """
    return flatten_chunks(read_chunks(path, fields, Counter(), fallback_to_text=fallback_to_text))


def read_chunks(
    path: Path, fields: Fields, skipped_counts: Counter[str], *, fallback_to_text: bool = False
) -> ChunkIterator:
    """Like `read_rows`, but yield JSON Lines in blocks of many rows.

    The records of an archive that yield no row are counted by reason in `skipped_counts`.
    """
    try:
        with _ByteCountingFile(path) as file:
            for chunk in _read_by_format(
                io.BufferedReader(file, _BUFFER_BYTES),
                path,
                fields,
                skipped_counts,
                fallback_to_text,
            ):
                yield chunk, file.bytes_read
    except _READ_ERRORS as error:
        cause = f"{path}: {getattr(error, 'strerror', None) or error}."
        raise build_unreadable_error(cause, "the file is readable and complete") from error


class _ByteCountingFile(io.FileIO):
    """A file that counts the bytes read. `tell` would cost a system call, and fails on a pipe."""

    bytes_read = 0

    def readinto(self, buffer: bytearray | memoryview) -> int:  # type: ignore[override]
        size = super().readinto(buffer) or 0
        # A pipe may return one byte at a time, but format detection needs the first `_HEAD_BYTES`.
        while not self.bytes_read and 0 < size < min(len(buffer), _HEAD_BYTES):
            if not (extra_size := super().readinto(memoryview(buffer)[size:])):
                break
            size += extra_size
        self.bytes_read += size
        return size


def _read_by_format(
    stream: io.BufferedReader,
    path: Path,
    fields: Fields,
    skipped_counts: Counter[str],
    fallback_to_text: bool,
) -> Iterator[Chunk]:
    origin, suffix = str(path), paths.get_format_suffix(path)
    is_text = suffix in paths.TEXT_SUFFIXES
    if suffix == ".parquet" or (not is_text and stream.peek().startswith(b"PAR1")):
        from stream_gate.corpus.readers.parquet_reader import read_parquet

        return read_parquet(stream, origin, fields.text)

    stream = _decompress_stream(stream)
    if suffix in paths.DOCUMENT_SUFFIXES:
        return _read_document_file(stream, suffix, origin, fields)
    if not is_text and stream.peek().startswith(b"%PDF-"):
        return _read_document_file(stream, ".pdf", origin, fields)
    _refuse_archive(stream, origin)
    if suffix in paths.WARC_SUFFIXES or (not is_text and stream.peek().startswith(b"WARC/")):
        from stream_gate.corpus.readers.warc_reader import read_warc

        return read_warc(stream, origin, fields, skipped_counts)
    if suffix in paths.HTML_SUFFIXES:
        return _read_single_document(stream, origin, fields, decode_html)

    bom_encoding, bom = read_bom(stream.peek())
    stream.read(len(bom or b""))
    encoding, head = bom_encoding or "utf-8", stream.peek()
    if is_text:
        is_json = suffix == ".txt" and is_mostly_json(head.decode(encoding, "replace").encode())
    else:
        is_json = suffix in paths.JSON_SUFFIXES or starts_with_json_object(head)
    if not is_json and (is_text or (fallback_to_text and suffix not in paths.TABLE_SUFFIXES)):
        return _read_single_document(
            stream, origin, fields, lambda content: content.decode(encoding)
        )
    if suffix in paths.TABLE_SUFFIXES and not is_json:
        return read_csv(stream, encoding, origin, fields)
    if bom not in (None, BOM_UTF8) or b"\0" in head[:2]:
        cause = f"{path} is UTF-16 or UTF-32 text."
        raise RefusalError("unsupported_encoding", cause, "Save it as UTF-8.")
    if head and not is_json:
        cause = f"{origin} is not in a supported format."
        raise RefusalError("unsupported_format", cause, paths.SUPPORTED_FORMATS_MESSAGE)
    rows = read_json(stream, head, origin, fields.record_format, has_json_suffix=suffix == ".json")
    return group_elements(rows, origin) if fields.record_format.has_elements else rows


def _decompress_stream(stream: io.BufferedReader) -> io.BufferedReader:
    for magic_numbers, decompress in _DECOMPRESSORS.items():
        if stream.peek().startswith(magic_numbers):
            return io.BufferedReader(decompress(stream), _BUFFER_BYTES)
    return stream


def _refuse_archive(stream: io.BufferedReader, origin: str) -> None:
    head = stream.peek()
    if head.startswith(_ZIP_OR_LZ4_MAGIC) or head.startswith(_TAR_MAGIC, _TAR_OFFSET):
        cause = f"{origin} is a zip, tar or lz4 archive, or an unsupported office file."
        remedy = f"Unpack it, or save it in another format. {paths.SUPPORTED_FORMATS_MESSAGE}"
        raise RefusalError("unsupported_format", cause, remedy)


def _read_document_file(
    stream: BinaryIO, suffix: str, origin: str, fields: Fields
) -> Iterator[DeferredRow]:
    if not paths.has_documents_extra():
        cause = f"no parser is installed for {origin}."
        raise RefusalError("parser_missing", cause, paths.DOCUMENTS_EXTRA_MESSAGE)
    try:
        content = _read_up_to(stream, MAX_FILE_BYTES + 1)
    except _READ_ERRORS:
        content = b""  # Every parser reports this as a corrupt file.
    read_row = partial(read_document, content, suffix, origin, fields)
    yield DeferredRow(read_row, max(len(content), _MIN_DOCUMENT_FILE_WEIGHT))


def _read_up_to(stream: BinaryIO, max_bytes: int) -> bytes:
    # Read a small block first. Most files are small, and allocating the maximum size takes longer
    # than reading one.
    if len(content := stream.read(_BUFFER_BYTES)) == _BUFFER_BYTES:
        content += stream.read(max_bytes - len(content))
    return content


def _read_single_document(
    stream: BinaryIO, origin: str, fields: Fields, decode: Callable[[bytes], str]
) -> Iterator[Row]:
    content = _read_up_to(stream, MAX_RETAINED_BYTES + 1)
    try:
        if len(content) <= MAX_RETAINED_BYTES:
            content = encode_record({fields.text: decode(content)})
    except UnicodeDecodeError:
        # The record decoder rejects these bytes for the same reason, and retains them.
        pass
    yield Row(content, origin, key=os.fsencode(origin))
