"""The duplicates in a sample, their rates, and example pairs around `min_similarity`."""

from collections.abc import Sequence
from heapq import nsmallest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.dedup.index import DuplicateIndex, hash_identity
from stream_gate.dedup.index_kernels import DELETED, MARKED_DUPLICATE, ORIGINAL, LookupConfig
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.steps.deduplication import build_index_entries
from stream_gate.policy.duplicates import DuplicatesConfig
from stream_gate.policy.schema import QualityPolicy
from stream_gate.text.scan import Records

_CURVE_THRESHOLDS = (0.6, 0.7, 0.8, 0.9, 0.95)
_MIN_SIMILARITY = 0.5
_UNLIMITED_CAPACITY = 2**31
_SETTINGS_HASH = 1
_MAX_EXAMPLES = 10
PAIR_CATEGORIES = ("exact", "above", "below")


class DuplicatePair(NamedTuple):
    """The sample indices of a document and its matching original, with their similarity."""

    duplicate_index: int
    original_index: int
    similarity: float
    is_exact: bool


class SampleDuplicates(NamedTuple):
    """The duplicate pairs found among `compared_count` sampled documents."""

    config: DuplicatesConfig
    compared_count: int
    pairs: list[DuplicatePair]

    def classify_pair(self, pair: DuplicatePair) -> str:
        if pair.is_exact:
            return "exact"
        return "above" if pair.similarity >= self.config.near.min_similarity else "below"

    def get_closest_pairs(self, category: str) -> list[DuplicatePair]:
        """Return the pairs in `category` whose similarity is closest to `min_similarity`."""
        pairs = (pair for pair in self.pairs if self.classify_pair(pair) == category)
        threshold = self.config.near.min_similarity
        return nsmallest(_MAX_EXAMPLES, pairs, key=lambda pair: abs(pair.similarity - threshold))


def get_duplicates_config(policy: QualityPolicy) -> DuplicatesConfig:
    """Return the `duplicates` block of `policy`, or an unscoped one if it has none."""
    return policy.duplicates or DuplicatesConfig(scope="none")


def build_sample_entries(batch: Batch) -> Records:
    """Return one duplicate index entry per row. `key_hash` is 0 for a record without an id."""
    ids = batch.records.documents.declared_ids
    keys = [hash_identity((doc_id or "").encode(errors="surrogatepass")) for doc_id in ids]
    entries = build_index_entries(batch, keys, range(len(batch)))
    entries["key_hash"][[not doc_id for doc_id in ids]] = 0
    return entries


def find_duplicate_pairs(
    entries: Records,
    kept_mask: NDArray[np.bool_],
    keeps_previous: NDArray[Any],
    lookup_config: LookupConfig,
) -> list[DuplicatePair]:
    """Look up `entries` in the order of their `offset`, with the index that `filter` uses.

    A stopped row deletes the earlier version with its id, unless it has `keeps_previous`.
    """
    rows = np.argsort(entries["offset"], kind="stable")
    rows = rows[(kept_mask | (keeps_previous == 0))[rows]]
    index, pairs = DuplicateIndex(), dict[int, DuplicatePair]()
    positions = list(range(len(rows)))
    while positions:
        batch, batch_rows = entries[rows[positions]], rows[positions].tolist()
        batch["kind"][~kept_mask[batch_rows]] = DELETED
        batch["offset"], batch["settings_hash"] = positions, _SETTINGS_HASH
        # Each id is a row number, so that `match.doc_id` is the row of the original.
        matches = index.find_duplicates(batch, [b"%d" % row for row in batch_rows], lookup_config)
        for batch_index, row in enumerate(batch_rows):
            if match := matches.get(batch_index):
                pairs[row] = DuplicatePair(row, int(match.doc_id), match.similarity, match.exact)
            else:
                pairs.pop(row, None)
        positions = index.find_orphans(_SETTINGS_HASH)
    return list(pairs.values())


def find_similar_rows(entries: Records) -> list[int]:
    """Return the rows of `entries` that may match another, under any settings and in any order."""
    entries, is_kept, rows = entries.copy(), np.ones(len(entries), bool), set[int]()
    entries["key_hash"] = np.arange(1, len(entries) + 1)
    config = LookupConfig(_MIN_SIMILARITY, DELETED, MARKED_DUPLICATE, _UNLIMITED_CAPACITY)
    # A search finds only the rows that match an earlier row, so search in both directions.
    for offsets in (np.arange(len(entries)), np.arange(len(entries))[::-1]):
        entries["offset"] = offsets
        for pair in find_duplicate_pairs(entries, is_kept, is_kept, config):
            rows.update(pair[:2])
    return sorted(rows)


def find_sample_duplicates(
    policy: QualityPolicy,
    entries: Records,
    kept_mask: NDArray[np.bool_],
    keeps_previous: NDArray[Any],
) -> SampleDuplicates:
    """Return the pairs for the report, including those below the policy's `min_similarity`."""
    config = LookupConfig(_MIN_SIMILARITY, DELETED, ORIGINAL, _UNLIMITED_CAPACITY)
    pairs = find_duplicate_pairs(entries, kept_mask, keeps_previous, config)
    compared_count = int(np.count_nonzero(entries["kind"][kept_mask]))
    return SampleDuplicates(get_duplicates_config(policy), compared_count, pairs)


def describe_duplicates(duplicates: SampleDuplicates, ids: Sequence[str]) -> dict[str, Any]:
    """Return the report's `duplicates` section. Fractions are relative to `compared_count`."""
    threshold = duplicates.config.near.min_similarity
    compared_count = max(duplicates.compared_count, 1)
    similarities = np.array([pair.similarity for pair in duplicates.pairs if not pair.is_exact])

    def compute_near_fraction(min_similarity: float) -> float:
        return int((similarities >= min_similarity).sum()) / compared_count

    def list_examples(category: str) -> list[dict[str, Any]]:
        return [
            {"doc_id": ids[index], "duplicate_of": ids[original_index], "similarity": similarity}
            for index, original_index, similarity, _ in duplicates.get_closest_pairs(category)
        ]

    return {
        "scope": list(duplicates.config.scope_fields),
        "min_similarity": threshold,
        "documents": duplicates.compared_count,
        "exact": sum(pair.is_exact for pair in duplicates.pairs) / compared_count,
        "near": compute_near_fraction(threshold),
        "curve": [
            {"min_similarity": min_similarity, "near": compute_near_fraction(min_similarity)}
            for min_similarity in _CURVE_THRESHOLDS
        ],
        "examples": {category: list_examples(category) for category in PAIR_CATEGORIES},
    }
