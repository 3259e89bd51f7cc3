"""The `Corpus` class, which reads records as a stream of batches.

for document in Corpus.from_files(["crawl/*.jsonl.gz"]).iter_documents(): ...
"""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

from stream_gate.core.document import Document
from stream_gate.corpus.fingerprint import Fingerprint, hash_documents
from stream_gate.corpus.input_stats import InputStats
from stream_gate.corpus.process_pool import map_ordered
from stream_gate.corpus.readers import Row, find_files
from stream_gate.corpus.readers.file_reader import read_chunks
from stream_gate.corpus.readers.json_reader import CHUNK_BYTES, parse_partial_json
from stream_gate.corpus.readers.paths import make_absolute
from stream_gate.corpus.readers.rows import (
    Chunk,
    ChunkIterator,
    LineBlock,
    expand_chunk,
    measure_chunk,
    resolve_chunk,
    split_chunk,
)
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.error_hints import get_unwrap_hint
from stream_gate.pipeline.decoding.json_parser import JsonObject
from stream_gate.pipeline.records import Fields, Records, get_nested_value

BATCH_BYTES = 2**20
BATCH_ROWS = 1024


class _BatchTask(NamedTuple):
    start: int
    chunks: list[Chunk]
    position: int


class RowBatch:
    """A batch of consecutive decoded rows. `start` is the corpus index of its first row."""

    def __init__(self, start: int, chunks: list[Row | LineBlock], fields: Fields) -> None:
        self.start = start
        self._chunks = chunks
        self._counts_by_origin: Counter[str] = Counter()
        values: list[bytes] = []
        keys: list[bytes | None] = []
        for chunk in chunks:
            values += (chunk_values := chunk.raw_records)
            keys += [chunk.key] * len(chunk_values)
            self._counts_by_origin[chunk.origin] += len(chunk_values)
        self.records = decode_records(values, fields, keys)
        errors = self.records.errors
        for index, issue in errors.items():
            errors[index] = issue._replace(message=f"{self.rows[index].location}: {issue.message}")

    @cached_property
    def rows(self) -> list[Row]:
        return [row for chunk in self._chunks for row in expand_chunk(chunk)]

    @cached_property
    def valid_records(self) -> Records:
        """The records that contain a document. `records.valid_rows` has their indices."""
        return self.records.select_rows(self.records.valid_rows)

    @cached_property
    def document_hashes(self) -> list[int]:
        """Each document's contribution to the fingerprint."""
        return hash_documents(self.valid_records)

    def compute_stats(
        self, custom_fields: Collection[str], *, fingerprint: bool
    ) -> dict[str, InputStats]:
        """Return the statistics of this batch, keyed by the origin of the rows."""
        records = self.records
        stats_by_origin = {
            origin: InputStats(document_count=count)
            for origin, count in self._counts_by_origin.items()
        }
        for index, issue in records.errors.items():
            stats = stats_by_origin[self.rows[index].origin]
            stats.document_count -= 1
            stats.unusable_counts[issue.code] += 1
            stats.unusable_object_count += records.values[index][:64].lstrip().startswith(b"{")
            if issue.code not in stats.example_messages:
                stats.example_messages[issue.code] = issue.message
                stats.unwrap_hint = stats.unwrap_hint or self._get_unwrap_hint(index)
        # Only the corpus totals of these values are used, so they are assigned to the first origin.
        stats = stats_by_origin[self._chunks[0].origin]
        stats.generated_id_count = records.documents.declared_ids.count(None)
        for path in custom_fields:
            if any(_has_field(json_object or {}, path) for json_object in self.valid_records.rows):
                stats.present_fields.add(path)
        if fingerprint:
            stats.fingerprint = Fingerprint(len(self.document_hashes), sum(self.document_hashes))
        return stats_by_origin

    def _get_unwrap_hint(self, index: int) -> str | None:
        # Parse only a prefix, because a complete export is often too large to parse.
        partial_value = parse_partial_json(self.rows[index].raw[:CHUNK_BYTES])
        return (
            get_unwrap_hint(partial_value, self.records.fields)
            if isinstance(partial_value, dict)
            else None
        )


class Corpus:
    """A source of records, such as files or a topic. After a pass, `stats` has its counts.

    `read_chunks` starts a pass, and yields each chunk with the read position, which ends near
    `size`. A pass raises `RefusalError` if the corpus or one of its files has no document, or if no
    document has one of `custom_fields`, the optional fields that the user renamed.
    """

    def __init__(
        self,
        name: str,
        read_chunks: Callable[[], ChunkIterator],
        size: int,
        fields: Fields,
        files: Sequence[Path] = (),
    ) -> None:
        self.name = name
        self.size = size
        self.fields = fields
        self.files = files
        # Absolute paths or globs that resolve to the same files.
        self.inputs: list[str] = []
        self.custom_fields = get_custom_fields(
            fields.paths, Fields(fields.text, format=fields.format).paths
        )
        self.stats = InputStats()
        self.on_progress: Callable[[int, int], None] = lambda position, record_count: None
        self._read_chunks = read_chunks

    @classmethod
    def from_files(cls, inputs: Sequence[str | Path], fields: Fields | None = None) -> Self:
        """Return the corpus in `inputs`, which are files, globs or directories."""
        files, fields = find_files(inputs), fields or Fields()
        sizes = [path.stat().st_size if path.exists() else 0 for path in files]

        def iter_chunks() -> ChunkIterator:
            base_offset = 0
            corpus.stats.skipped_counts.clear()  # `select_rows` reads the files again.
            for path, size in zip(files, sizes, strict=True):
                for chunk, position in read_chunks(path, fields, corpus.stats.skipped_counts):
                    yield chunk, base_offset + position
                base_offset += size

        corpus = cls(" ".join(map(str, inputs)), iter_chunks, sum(sizes), fields, files)
        if all(path.is_file() for path in files):
            corpus.inputs = [make_absolute(name) for name in map(str, inputs)]
        return corpus

    def map[Result](
        self, job: Callable[[RowBatch], Result], *, workers: int = 1, fingerprint: bool = False
    ) -> Iterator[Result]:
        """Yield the result of `job` for each batch, in order.

        Batching is independent of `workers`.
        """
        self.stats = InputStats()
        process_batch = partial(
            _process_batch, job, self.fields, set(self.custom_fields.values()), fingerprint
        )
        shard_name, shard_stats = "", InputStats()
        for position, stats_by_origin, result in map_ordered(
            process_batch, self._iter_tasks(), workers
        ):
            for origin, stats in stats_by_origin.items():
                if self.files and origin != shard_name:
                    shard_stats.check_shard(shard_name)
                    shard_name, shard_stats = origin, InputStats()
                shard_stats.merge(stats)
                self.stats.merge(stats)
            self.on_progress(position, self.stats.record_count)
            yield result
        if self.files:
            shard_stats.check_shard(shard_name)
        self.stats.check_corpus(self.name, self.custom_fields)

    def iter_records(self) -> Iterator[Records]:
        """Yield all records in batches, including the unusable ones."""
        return self.map(lambda batch: batch.records)

    def iter_documents(self) -> Iterator[Document]:
        for documents in self.map(lambda batch: batch.valid_records.documents):
            yield from map(documents.__getitem__, range(len(documents)))

    def compute_fingerprint(self, *, workers: int = 1) -> str:
        """Read the corpus once and return its fingerprint."""
        for _ in self.map(lambda batch: None, workers=workers, fingerprint=True):
            pass
        return str(self.stats.fingerprint)

    def select_rows(self, row_indices: Container[int]) -> Corpus:
        """Return a corpus of the rows at the 0-based `row_indices`.

        Others are read but not parsed.
        """

        def iter_selected_rows() -> ChunkIterator:
            rows = (
                (row, position)
                for chunk, position in self._read_chunks()
                for row in (expand_chunk(chunk) if isinstance(chunk, LineBlock) else [chunk])
            )
            return (row for index, row in enumerate(rows) if index in row_indices)

        subset = Corpus(self.name, iter_selected_rows, self.size, self.fields, self.files)
        subset.on_progress, subset.custom_fields = self.on_progress, {}
        return subset

    def _iter_tasks(self) -> Iterator[_BatchTask]:
        chunks, start, row_count, byte_count = [], 0, 0, 0
        for input_chunk, position in self._read_chunks():
            remainder: Chunk | None = input_chunk
            while remainder:
                chunk, remainder = split_chunk(remainder, BATCH_ROWS - row_count)
                chunks.append(chunk)
                chunk_rows, chunk_bytes = measure_chunk(chunk)
                row_count, byte_count = row_count + chunk_rows, byte_count + chunk_bytes
                if byte_count >= BATCH_BYTES or row_count == BATCH_ROWS:
                    yield _BatchTask(start, chunks, position)
                    chunks, start, row_count, byte_count = [], start + row_count, 0, 0
        if chunks:
            yield _BatchTask(start, chunks, self.size)


def get_custom_fields(field_paths: dict[str, str], default_paths: dict[str, str]) -> dict[str, str]:
    """Return the non-empty `field_paths` that differ from `default_paths`."""
    return {
        attribute: path
        for attribute, path in field_paths.items()
        if path not in ("", default_paths[attribute])
    }


def _has_field(json_object: JsonObject, path: str) -> bool:
    return path in json_object or get_nested_value(json_object, path) is not None


def _process_batch[Result](
    job: Callable[[RowBatch], Result],
    fields: Fields,
    custom_fields: set[str],
    fingerprint: bool,
    task: _BatchTask,
) -> tuple[int, dict[str, InputStats], Result]:
    batch = RowBatch(task.start, list(map(resolve_chunk, task.chunks)), fields)
    return task.position, batch.compute_stats(custom_fields, fingerprint=fingerprint), job(batch)
