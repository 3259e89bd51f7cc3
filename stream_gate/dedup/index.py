"""An LSH index that finds the original of each new duplicate."""

import os
import weakref
from collections.abc import Sequence
from hashlib import blake2b
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from stream_gate.dedup import index_kernels
from stream_gate.dedup.index_kernels import (
    BUCKET_SLOTS,
    DELETED,
    INDEX_ENTRY_DTYPE,
    LIVE_ROWS,
    MATCH_DTYPE,
    MAX_BAND_COUNT,
    USED_ROWS,
    IndexTables,
    LookupConfig,
)
from stream_gate.text.hashing import Hashes
from stream_gate.text.scan import Records

KEY_BYTES = 16
MAX_ID_BYTES = 2**13

_GROWTH_FACTOR = 1.25
_SLOTS_PER_ROW = 1.5
_COMPACTION_BATCH_ROWS = 2**12
# With a threshold of 0.8, this many bands find 99.9% of the duplicates with similarity 0.9. A lower
# threshold needs `MAX_BAND_COUNT` bands.
_DEFAULT_BAND_COUNT, _DEFAULT_BANDS_MIN_SIMILARITY = 10, 0.75


class DuplicateMatch(NamedTuple):
    """The original of a duplicate. `rejected` is set if a reviewer removed it from the index."""

    doc_id: str
    similarity: float
    exact: bool
    rejected: bool


def get_band_count(min_similarity: float) -> int:
    return MAX_BAND_COUNT if min_similarity < _DEFAULT_BANDS_MIN_SIMILARITY else _DEFAULT_BAND_COUNT


def hash_identity(identity: bytes) -> bytes:
    """Return a fixed-size key for a document's `identity`: its Kafka key or its id."""
    return blake2b(identity, digest_size=KEY_BYTES).digest()


def get_key_hashes(keys: Sequence[bytes]) -> Hashes:
    """Return the first 64 bits of each of `keys`, which is the part that the index stores."""
    return np.frombuffer(b"".join(keys), "<u8")[::2].copy()


class DuplicateIndex:
    """An index of documents for duplicate detection. It is not thread-safe.

    Ids are stored in a temporary file, so that memory use is independent of id length.
    `unchecked_count` counts the documents that were skipped because the index was at capacity.
    """

    def __init__(self) -> None:
        self.unchecked_count = 0
        self._band_count = _DEFAULT_BAND_COUNT
        self._id_file = TemporaryFile()  # noqa: SIM115 (closed when the index is finalised)
        weakref.finalize(self, self._id_file.close)
        self._id_file_size = 0
        self._tables = self._create_tables(np.zeros(1, INDEX_ENTRY_DTYPE), 1)

    def __len__(self) -> int:
        return int(self._tables.counts[LIVE_ROWS])

    def find_duplicates(
        self, entries: Records, ids: Sequence[bytes], config: LookupConfig
    ) -> dict[int, DuplicateMatch]:
        """Return the match of each duplicate among `entries`, by index.

        Each entry is inserted before the next is looked up. Set an entry's `kind` to `ORIGINAL` if
        it would be indexed; `kind` is updated with the result.
        """
        if get_band_count(config.min_similarity) > self._band_count:
            self._band_count = MAX_BAND_COUNT
            self._compact_and_resize(0)
        offsets, matches = entries["offset"].copy(), np.zeros(len(entries), MATCH_DTYPE)
        self._prepare_entries(entries, ids)
        self.unchecked_count += index_kernels.find_duplicates(
            self._tables, entries, offsets, config, matches
        )
        (duplicate_indices,) = matches["row"].nonzero()
        duplicate_matches = matches[duplicate_indices]
        originals = self._tables.rows[["offset", "id_size"]][duplicate_matches["row"]].tolist()
        return {
            index: DuplicateMatch(self._read_id(*original), round(similarity, 3), exact, rejected)
            for index, original, (_, exact, rejected, similarity) in zip(
                duplicate_indices.tolist(), originals, duplicate_matches.tolist(), strict=True
            )
        }

    def put_entries(self, entries: Records, ids: Sequence[bytes], capacity: int) -> None:
        """Insert `entries` from another worker.

        Stopped duplicates and deleted entries have empty `ids`.
        """
        self._prepare_entries(entries, ids)
        index_kernels.put_entries(self._tables, entries, capacity)

    def get_entries(self, key_hashes: Hashes) -> Records:
        """Return the stored entry for each of `key_hashes`. An unknown one has `kind` `DELETED`."""
        entries: Records = self._tables.rows[index_kernels.find_rows(self._tables, key_hashes)]
        return entries

    def adopt_word_digests(self, entries: Records, word_digests: Hashes) -> None:
        """Give each of `entries` its word digest if another document is stored under that digest.

        Only release 0.2.0 stored word digests. Its entries match copies until they are replaced.
        """
        rows = index_kernels.find_rows_by_digest(self._tables, word_digests)
        is_copy = (rows != 0) & (self._tables.rows["key_hash"][rows] != entries["key_hash"])
        is_copy &= entries["kind"] == index_kernels.ORIGINAL
        entries["digest"][is_copy] = word_digests[is_copy]

    def find_orphans(
        self, settings_hash: int, owners: Sequence[int] = (), *, exclude_owners: bool = True
    ) -> list[int]:
        """Return the sorted offsets of the stopped duplicates to reprocess next.

        The result covers `owners`, or all other owners if `exclude_owners` is set. Only the first
        exact duplicate of each original is returned: if it is indexed, it becomes the original of
        the rest.
        """
        rows = self._tables.rows
        orphan_rows, is_replaceable = index_kernels.find_orphans(self._tables, settings_hash)
        is_selected = np.isin(rows["owner"][orphan_rows], owners, invert=exclude_owners)
        orphan_rows, is_replaceable = orphan_rows[is_selected], is_replaceable[is_selected]
        first_indices = np.unique(rows["digest"][orphan_rows[is_replaceable]], return_index=True)[1]
        return sorted(
            rows["offset"][
                np.append(orphan_rows[~is_replaceable], orphan_rows[is_replaceable][first_indices])
            ].tolist()
        )

    def _read_id(self, offset: int, size: int) -> str:
        return os.pread(self._id_file.fileno(), size, offset).decode(errors="replace")

    def _prepare_entries(self, entries: Records, ids: Sequence[bytes]) -> None:
        if self._tables.counts[USED_ROWS] + len(entries) > len(self._tables.rows):
            self._compact_and_resize(len(entries))
        entries["id_size"] = np.fromiter(map(len, ids), np.intp, len(ids))
        self._write_ids(entries, b"".join(ids))

    def _write_ids(self, entries: Records, ids: bytes) -> None:
        sizes = entries["id_size"]
        offsets = self._id_file_size + sizes.cumsum() - sizes
        entries["offset"][sizes > 0] = offsets[sizes > 0]
        self._id_file.seek(self._id_file_size)
        self._id_file.write(ids)
        # Ids are read back with `os.pread`, which bypasses the buffer.
        self._id_file.flush()
        self._id_file_size += len(ids)

    def _compact_and_resize(self, extra_rows: int) -> None:
        """Remove deleted rows and reserve `extra_rows`, in place to avoid a second copy."""
        rows, used_count = self._tables.rows, int(self._tables.counts[USED_ROWS])
        del self._tables
        live_count, self._id_file_size = 1, 0
        for start in range(1, used_count, _COMPACTION_BATCH_ROWS):
            batch = rows[start : min(start + _COMPACTION_BATCH_ROWS, used_count)]
            batch = batch[batch["kind"] != DELETED]
            self._write_ids(batch, self._read_ids(batch))
            rows[live_count : live_count + len(batch)] = batch
            live_count += len(batch)
        self._id_file.truncate(self._id_file_size)
        rows.resize(int(live_count * _GROWTH_FACTOR) + extra_rows + 1024, refcheck=False)
        self._tables = self._create_tables(rows, live_count)
        index_kernels.rebuild_tables(self._tables)

    def _read_ids(self, entries: Records) -> bytes:
        """Return the concatenated ids of `entries`. The file stores ids in row order."""
        entries_with_id = entries[entries["id_size"] > 0]
        if not len(entries_with_id):
            return b""
        offsets = entries_with_id["offset"].astype(np.intp)
        sizes = entries_with_id["id_size"].astype(np.intp)
        span = os.pread(self._id_file.fileno(), offsets[-1] + sizes[-1] - offsets[0], offsets[0])
        gap_sizes = offsets - offsets[0] - (sizes.cumsum() - sizes)
        byte_indices = np.arange(sizes.sum()) + gap_sizes.repeat(sizes)
        return bytes(np.frombuffer(span, np.uint8)[byte_indices])

    def _create_tables(self, rows: Records, row_count: int) -> IndexTables:
        slot_count = int(len(rows) * _SLOTS_PER_ROW) + 1
        by_band = np.zeros(
            (self._band_count, slot_count // BUCKET_SLOTS + 1, BUCKET_SLOTS), np.uint32
        )
        by_key, by_digest = np.zeros(slot_count, np.uint32), np.zeros(slot_count, np.uint32)
        return IndexTables(rows, np.array([row_count, row_count - 1]), by_key, by_digest, by_band)
