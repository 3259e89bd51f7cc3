"""Duplicate detection for `filter`. Batches are processed in input order, in one process."""

import os
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from typing import IO, NamedTuple, Self

import numpy as np

from stream_gate.core.verdict import VERDICT_KEY, Verdict, VerdictColumns
from stream_gate.dedup.index import DuplicateIndex
from stream_gate.dedup.index_kernels import STOPPED_EXACT
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.verdict_parser import parse_verdict
from stream_gate.pipeline.encoding import encode_records
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.records import Fields
from stream_gate.pipeline.steps.deduplication import build_index_entries_by_id
from stream_gate.text.scan import Records


class EncodedBatch(NamedTuple):
    """A judged batch before duplicate lookup, reduced to the data that a worker process returns."""

    lines: list[bytes]
    verdicts: VerdictColumns
    entries: Records
    rows: list[int]

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        return cls(batch.encode_records(), batch.verdicts, *build_index_entries_by_id(batch))


class CorpusDeduplicator:
    """Duplicate lookup over the batches of one corpus.

    Stopped duplicates are written to `spool`, because a later record may replace their original.
    """

    def __init__(self, pipeline: Pipeline, fields: Fields, spool: IO[bytes]) -> None:
        assert pipeline.deduplicator
        self._pipeline, self._deduplicator = pipeline, pipeline.deduplicator
        self._fields = fields
        self._spool = spool
        self.index = DuplicateIndex()
        self._entry_count = 0
        # Parallel arrays with one item per stopped duplicate.
        self._sequence_numbers = array("Q")
        self._id_hashes = array("Q")
        self._spool_offsets = array("Q")

    def mark_duplicates(self, encoded_batch: EncodedBatch) -> None:
        """Mark the duplicates in `encoded_batch`, updating its `lines` and `verdicts` in place."""
        lines, verdicts, entries, rows = encoded_batch
        entries["offset"] = np.arange(self._entry_count, self._entry_count + len(rows))
        self._entry_count += len(rows)
        for row in self._deduplicator.mark_duplicates(verdicts, entries, self.index, rows):
            verdict = VerdictColumns.from_verdicts([verdicts[row]])
            (lines[row],) = encode_records([lines[row]], [{VERDICT_KEY: None}], verdict)
        for index in np.flatnonzero(entries["kind"] >= STOPPED_EXACT).tolist():
            self._sequence_numbers.append(entries["offset"][index])
            self._id_hashes.append(entries["key_hash"][index])
            self._spool_offsets.append(self._spool.seek(0, os.SEEK_END))
            self._spool.write(lines[rows[index]] + b"\n")

    def reprocess_orphaned_duplicates(self) -> Iterator[tuple[bytes, Verdict, EncodedBatch]]:
        """Yield (previous line, previous verdict, new result) for each orphaned duplicate."""
        while orphans := self.index.find_orphans(self._deduplicator.config_hash):
            for sequence_number in orphans:
                index = bisect_left(self._sequence_numbers, sequence_number)
                self._spool.seek(self._spool_offsets[index])
                line = self._spool.readline()[:-1]
                previous_verdict = parse_verdict(line)
                assert previous_verdict
                batch = self._pipeline.run(decode_records([line], self._fields))
                batch.verdicts.doc_id[0] = previous_verdict.doc_id
                encoded_batch = EncodedBatch.from_batch(batch)
                encoded_batch.entries["key_hash"] = self._id_hashes[index]
                self.mark_duplicates(encoded_batch)
                yield line, previous_verdict, encoded_batch
