"""Accumulation of measured batches, which are merged into a `Sample` after row selection."""

import os
import pickle
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.core.errors import GateError
from stream_gate.dedup.index_kernels import INDEX_ENTRY_DTYPE
from stream_gate.jobs.profile.sample import Sample, SampleMeasurements
from stream_gate.jobs.profile.sampling import SampleKeys
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import Fields, Records

_MAX_TEXT_LENGTH = 20_000


def build_row_dtype(signal_count: int) -> np.dtype[np.void]:
    """Return the dtype of one document's row. `text_offset` is its offset in `ExampleTextSpool`."""
    fields = [
        ("language", "U3"),
        ("min_action", "u1"),
        ("text_offset", "i8"),
        ("values", "f8", (signal_count,)),
    ]
    return np.dtype([*fields, ("entry", INDEX_ENTRY_DTYPE)], align=True)


def build_measurements(
    tables: Sequence[NDArray[np.void]], order: NDArray[np.intp], column_names: Sequence[str]
) -> SampleMeasurements:
    """Return the rows at `order` of the concatenated `tables`, without their index entries."""
    return SampleMeasurements(
        {
            name: np.concatenate([table["values"][:, index] for table in tables])[order]
            for index, name in enumerate(column_names)
        },
        _concatenate_field(tables, "language")[order],
        _concatenate_field(tables, "min_action")[order],
    )


def _concatenate_field(tables: Sequence[NDArray[np.void]], field: str) -> NDArray[Any]:
    return np.concatenate([table[field] for table in tables])


class MeasuredBatch(NamedTuple):
    """The rows, labels and `ExampleTextSpool` entries of a batch of documents."""

    table: NDArray[np.void]
    ids_and_sources: Sequence[tuple[str, str]]
    serialized_texts: bytes = b""


class ExampleTextSpool:
    """A temporary file of the example texts that the profile page may display.

    Each entry also has the input record, so that it can be cleaned with other settings.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    @staticmethod
    def serialize_text(location: str, text: str, record: bytes) -> bytes:
        return pickle.dumps((location, text[:_MAX_TEXT_LENGTH], len(text), record))

    def append(self, serialized_texts: bytes) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(serialized_texts)
        return offset

    def read(self, offset: int) -> dict[str, Any]:
        """Return the entry at `offset`. `length` is the length of `text` before truncation."""
        location, text, length, _ = self._load_entry(offset)
        return {"location": location, "text": text, "length": length}

    def read_records(self, offsets: Iterable[int], fields: Fields) -> Records:
        return decode_records([self._load_entry(offset)[-1] for offset in offsets], fields)

    def _load_entry(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)


class SampleBuilder:
    """An accumulator of measured batches that builds a `Sample`."""

    def __init__(self, text_spool: ExampleTextSpool) -> None:
        self._text_spool = text_spool
        self._keys: list[SampleKeys] = []
        self._batches: list[MeasuredBatch] = []

    def add_batch(self, keys: SampleKeys, batch: MeasuredBatch) -> None:
        batch.table["text_offset"] += self._text_spool.append(batch.serialized_texts)
        entries = batch.table["entry"]
        entries["offset"] = keys["row"]
        # A record without an id is not a version of any other.
        has_no_id = entries["key_hash"] == 0
        entries["key_hash"][has_no_id] = keys["row"][has_no_id] + 1
        self._keys.append(keys)
        self._batches.append(batch._replace(serialized_texts=b""))

    def retain_rows(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Discard the documents not in the sorted array `rows`, and return the remaining rows."""
        for index, keys in enumerate(self._keys):
            is_selected = rows[np.searchsorted(rows, keys["row"]) % len(rows)] == keys["row"]
            table, ids_and_sources, _ = self._batches[index]
            self._keys[index] = keys[is_selected]
            self._batches[index] = MeasuredBatch(
                table[is_selected], list(compress(ids_and_sources, is_selected))
            )
        return np.concatenate([rows[:0], *(keys["row"] for keys in self._keys)])

    def to_sample(
        self, column_names: Sequence[str], corpus_source_count: int, *, has_duplicates: bool
    ) -> Sample:
        """Merge the batches into a `Sample`, counting and excluding scoring failures.

        Unless the policy `has_duplicates`, the sample is independent of the input order.
        """
        batches, self._batches = self._batches, []
        tables = [batch.table for batch in batches]
        is_scored = np.concatenate([np.isfinite(table["values"]).all(axis=1) for table in tables])
        if not is_scored.any():
            cause = "scoring failed on every sampled document."
            raise GateError("scoring_failed", cause, "Run `stream-gate explain` on one of them.")
        order = np.argsort(_concatenate_field(self._keys, "hash"), kind="stable")
        order = order[is_scored[order]]
        measurements = build_measurements(tables, order, column_names)
        entries = _concatenate_field(tables, "entry")[order]
        if has_duplicates:
            measurements = replace(measurements, entries=entries)
        else:
            entries["offset"] = np.arange(len(entries))
        ids_and_sources = [pair for batch in batches for pair in batch.ids_and_sources]
        ids, sources = (
            [ids_and_sources[index][pair_index] for index in order.tolist()]
            for pair_index in (0, 1)
        )
        source_ranks = {name: rank for rank, (name, _) in enumerate(Counter(sources).most_common())}
        return Sample(
            measurements,
            ids,
            np.array([source_ranks[source] for source in sources], np.uint32),
            list(source_ranks),
            _concatenate_field(tables, "text_offset")[order],
            corpus_source_count,
            duplicate_entries=entries,
            unscored_count=len(is_scored) - len(order),
        )
