"""The kernels of the duplicate index, which operate on its rows and hash tables.

Rows are only appended or marked as deleted. When the rows are full, `rebuild_tables` rebuilds the
hash tables.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.dedup.minhash import SIGNATURE_WORDS, estimate_similarity
from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.text.hashing import Hashes, mix_hash
from stream_gate.text.scan import Indices, Records, Row

# Entry kinds. `ORIGINAL`, `MARKED_DUPLICATE` and `REJECTED` entries store their own sketch.
DELETED = 0
ORIGINAL = 1  # Indexed.
MARKED_DUPLICATE = 2  # Indexed, and marked as a near duplicate.
REJECTED = 3  # Removed from the index by a reviewer.
# Stopped while the original with the same `digest` is indexed.
STOPPED_EXACT, STOPPED_NEAR = 4, 5

# `key_hash` identifies a document across its versions. A stopped duplicate has a `settings_hash`,
# the checksum of the settings that stopped it, and a caller-defined `owner` and `offset`. For other
# entries, `offset` and `id_size` locate the id in the id file.
INDEX_ENTRY_DTYPE = np.dtype(
    [
        ("key_hash", "<u8"),
        ("digest", "<u8"),
        ("signature", "<u8", SIGNATURE_WORDS),
        ("offset", "<u8"),
        ("owner", "<u4"),
        ("settings_hash", "<u4"),
        ("id_size", "<u2"),
        ("kind", "u1"),
    ]
)
# `row` is the row of the original, or zero if there is no match.
MATCH_DTYPE = np.dtype([("row", "u4"), ("exact", "?"), ("rejected", "?"), ("similarity", "f4")])

# An LSH band is six 4-bit MinHash values. Texts with an identical band are compared.
_BAND_BITS = 24
MAX_BAND_COUNT = SIGNATURE_WORDS * 64 // _BAND_BITS
# A full bucket ignores inserts, which bounds the lookup cost when many documents are similar.
BUCKET_SLOTS = 8

# Indices into `IndexTables.counts`. A live row is a used row that is not deleted.
USED_ROWS, LIVE_ROWS = range(2)
Slots = NDArray[np.uint32]


@pass_by_reference
class IndexTables(NamedTuple):
    """The rows and their hash tables. A slot holds a row index, or 0 (unused row) if empty."""

    rows: Records
    counts: Indices
    by_key: Slots
    by_digest: Slots
    by_band: Slots  # Indexed by band, bucket and slot.


class LookupConfig(NamedTuple):
    min_similarity: float
    exact_kind: int  # The kinds to store exact and near duplicates as.
    near_kind: int
    capacity: int


@kernel
def rebuild_tables(tables: IndexTables) -> None:
    for row in range(1, tables.counts[USED_ROWS]):
        tables.by_key[_find_key_slot(tables, tables.rows[row].key_hash)] = row
        _index_sketch(tables, row)


@kernel
def put_entries(tables: IndexTables, entries: Records, capacity: int) -> None:
    """Insert `entries`, replacing those with the same key. Stopped duplicates ignore `capacity`.

    A `REJECTED` entry without a sketch only changes the kind of the stored entry.
    """
    for entry in entries:
        if entry.kind == REJECTED and not entry.digest:
            stored_entry = tables.rows[_find_row_by_key(tables, entry.key_hash)]
            if _is_indexed(stored_entry.kind):
                stored_entry.kind = REJECTED
            continue
        _delete_entry(tables, entry.key_hash)
        if entry.kind >= STOPPED_EXACT or (entry.kind and tables.counts[LIVE_ROWS] < capacity):
            _append_entry(tables, entry)


@kernel
def find_rows(tables: IndexTables, key_hashes: Hashes) -> Indices:
    rows = np.empty(len(key_hashes), np.intp)
    for index, key_hash in enumerate(key_hashes):
        rows[index] = _find_row_by_key(tables, key_hash)
    return rows


@kernel
def find_rows_by_digest(tables: IndexTables, digests: Hashes) -> Indices:
    rows = np.empty(len(digests), np.intp)
    for index, digest in enumerate(digests):
        rows[index] = _find_row_by_digest(tables, digest)
    return rows


@kernel
def find_duplicates(
    tables: IndexTables, entries: Records, offsets: Hashes, config: LookupConfig, matches: Records
) -> int:
    """Look up and insert each of `entries` in order, and set its `kind` to the stored kind.

    A stopped duplicate takes its `offset` from `offsets`. Return the number of entries that were
    skipped because the index was at capacity.
    """
    unchecked_count = 0
    for index, entry in enumerate(entries):
        previous_entry = tables.rows[_find_row_by_key(tables, entry.key_hash)]
        # A new version of an original must not match one of its own near duplicates, or each would
        # refer to the other as its original.
        was_original = previous_entry.kind == ORIGINAL
        is_unchanged = _is_indexed(previous_entry.kind) and previous_entry.digest == entry.digest
        _delete_entry(tables, entry.key_hash)
        if entry.kind and tables.counts[LIVE_ROWS] >= config.capacity:
            entry.kind = DELETED
            unchecked_count += 1
        if entry.kind == ORIGINAL and not (was_original and is_unchanged):
            match = matches[index]
            _find_best_match(
                tables, entry, not is_unchanged, was_original, config.min_similarity, match
            )
            original = tables.rows[match.row]
            if original.kind == REJECTED:
                entry.kind, match.rejected = DELETED, True
            elif match.row:
                entry.kind = config.exact_kind if match.exact else config.near_kind
            if entry.kind >= STOPPED_EXACT:
                entry.digest, entry.offset, entry.id_size = original.digest, offsets[index], 0
        if entry.kind:
            _append_entry(tables, entry)
    return unchecked_count


@kernel
def find_orphans(tables: IndexTables, settings_hash: int) -> tuple[Indices, NDArray[np.bool_]]:
    """Return the rows of stopped duplicates with no indexed original or another `settings_hash`.

    Also return, for each row, whether another entry with the same digest could replace it.
    """
    orphan_rows, count = np.empty(tables.counts[USED_ROWS], np.intp), 0
    is_replaceable = np.empty(len(orphan_rows), np.bool_)
    for row in range(1, tables.counts[USED_ROWS]):
        entry = tables.rows[row]
        if entry.kind >= STOPPED_EXACT:
            original_kind = tables.rows[_find_row_by_digest(tables, entry.digest)].kind
            if entry.settings_hash != settings_hash or not _is_indexed(original_kind):
                orphan_rows[count] = row
                is_replaceable[count] = (
                    entry.settings_hash == settings_hash
                    and entry.kind == STOPPED_EXACT
                    and not original_kind
                )
                count += 1
    return orphan_rows[:count], is_replaceable[:count]


@inline
def _find_best_match(
    tables: IndexTables,
    entry: Row,
    match_exact: bool,
    was_original: bool,
    min_similarity: float,
    match: Row,
) -> None:
    exact_row = _find_row_by_digest(tables, entry.digest) if match_exact else 0
    if exact_row and tables.rows[exact_row].kind:
        match.row, match.exact, match.similarity = exact_row, True, 1.0
        return
    best_rank = 0.0
    for band in range(len(tables.by_band)):
        bucket = _get_bucket(tables, entry, band)
        for slot in range(BUCKET_SLOTS):
            row = tables.by_band[band, bucket, slot]
            candidate = tables.rows[row]
            if candidate.kind and not (was_original and candidate.kind == MARKED_DUPLICATE):
                similarity = estimate_similarity(entry.signature, candidate.signature)
                rank = similarity + (candidate.kind != MARKED_DUPLICATE)
                if similarity >= min_similarity and rank > best_rank:
                    best_rank, match.row, match.similarity = rank, row, similarity


@inline
def _append_entry(tables: IndexTables, entry: Row) -> None:
    row = tables.counts[USED_ROWS]
    tables.counts[USED_ROWS] += 1
    tables.counts[LIVE_ROWS] += 1
    tables.rows[row] = entry
    tables.by_key[_find_key_slot(tables, entry.key_hash)] = row
    _index_sketch(tables, row)


@inline
def _delete_entry(tables: IndexTables, key_hash: np.uint64) -> None:
    stored_entry = tables.rows[_find_row_by_key(tables, key_hash)]
    tables.counts[LIVE_ROWS] -= stored_entry.kind != DELETED
    stored_entry.kind = DELETED


@inline
def _index_sketch(tables: IndexTables, row: int) -> None:
    entry = tables.rows[row]
    if entry.kind >= STOPPED_EXACT:
        return
    slot = _hash_to_slot(entry.digest, len(tables.by_digest))
    while tables.rows[tables.by_digest[slot]].kind:
        slot = _get_next_slot(tables.by_digest, slot)
    tables.by_digest[slot] = row
    for band in range(len(tables.by_band)):
        bucket = _get_bucket(tables, entry, band)
        slot = 0
        while slot < BUCKET_SLOTS and tables.by_band[band, bucket, slot]:
            slot += 1
        # Look for deleted rows only in a full bucket, because that causes cache misses.
        if slot == BUCKET_SLOTS:
            slot = 0
            while slot < BUCKET_SLOTS and tables.rows[tables.by_band[band, bucket, slot]].kind:
                slot += 1
        if slot < BUCKET_SLOTS:
            tables.by_band[band, bucket, slot] = row


@inline
def _is_indexed(kind: int) -> bool:
    return ORIGINAL <= kind <= MARKED_DUPLICATE


@inline
def _get_next_slot(slots: Slots, slot: int) -> int:
    return slot + 1 if slot + 1 < len(slots) else 0


@inline
def _find_row_by_key(tables: IndexTables, key_hash: np.uint64) -> int:
    """Return the latest row for `key_hash`, or zero."""
    return to_signed(tables.by_key[_find_key_slot(tables, key_hash)])


@inline
def _find_key_slot(tables: IndexTables, key_hash: np.uint64) -> int:
    """Return the slot of the latest row for `key_hash`, or the empty slot to use for it."""
    slot = _hash_to_slot(key_hash, len(tables.by_key))
    while tables.by_key[slot] and tables.rows[tables.by_key[slot]].key_hash != key_hash:
        slot = _get_next_slot(tables.by_key, slot)
    return slot


@inline
def _find_row_by_digest(tables: IndexTables, digest: np.uint64) -> int:
    """Return a row with `digest`, or zero. An indexed row takes precedence over a rejected one."""
    slot, rejected_row = _hash_to_slot(digest, len(tables.by_digest)), 0
    while tables.by_digest[slot]:
        row = to_signed(tables.by_digest[slot])
        if tables.rows[row].digest == digest and tables.rows[row].kind:
            if tables.rows[row].kind != REJECTED:
                return row
            rejected_row = row
        slot = _get_next_slot(tables.by_digest, slot)
    return rejected_row


@inline
def _get_bucket(tables: IndexTables, entry: Row, band: int) -> int:
    word_index, shift = divmod(band * _BAND_BITS, 64)
    bits = entry.signature[word_index] >> np.uint64(shift)
    if shift + _BAND_BITS > 64:
        bits |= entry.signature[word_index + 1] << np.uint64(64 - shift)
    return _hash_to_slot(bits & np.uint64(2**_BAND_BITS - 1), tables.by_band.shape[1])


@inline
def _hash_to_slot(key: np.uint64, slot_count: int) -> int:
    return to_signed((mix_hash(key, 0) >> np.uint64(32)) * np.uint64(slot_count) >> np.uint64(32))
