"""Exact and near-duplicate matching of texts against a holdout set.

Texts are compared as sets of five-word shingles, ignoring case, whitespace and punctuation.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.corpus import Corpus
from stream_gate.dedup.shingles import iter_shingle_sets
from stream_gate.text.hashing import Hashes
from stream_gate.text.scan import scan_texts


class HoldoutMatch(NamedTuple):
    holdout_id: str
    kind: str  # "exact" or "near"
    jaccard: float


class HoldoutIndex:
    """An inverted index from shingle hash to holdout document. It has no false negatives."""

    def __init__(self, corpus: Corpus, threshold: float) -> None:
        self.threshold = threshold
        self._id_by_digest: dict[bytes, str] = {}
        document_shingles = []
        for documents in corpus.map(lambda batch: batch.valid_records.documents, fingerprint=True):
            digests = _hash_texts(documents.texts)
            for doc_id, (digest, shingles) in zip(documents.ids, digests, strict=True):
                if digest not in self._id_by_digest:
                    self._id_by_digest[digest] = doc_id
                    document_shingles.append(shingles)
        self.stats = corpus.stats
        if self.stats.unusable_counts:
            cause = (
                "part of the holdout is unusable. "
                f"{next(iter(self.stats.example_messages.values()))}"
            )
            remedy = (
                "Fix or remove that record. Otherwise its duplicates in the corpus cannot be found."
            )
            raise RefusalError("holdout_unusable", cause, remedy)
        self._ids = list(self._id_by_digest.values())
        self._shingle_counts = np.array(list(map(len, document_shingles)))
        shingles = np.concatenate(document_shingles)
        sort_order = shingles.argsort()
        self._shingles = shingles[sort_order]
        self._document_indices = np.arange(len(document_shingles), dtype=np.uint32).repeat(
            self._shingle_counts
        )[sort_order]
        # A prefilter on the leading hash bits, with 8 to 16 slots per shingle. It is much faster
        # than a binary search.
        prefix_bits = len(shingles).bit_length() + 3
        self._shift = np.uint64(64 - prefix_bits)
        self._prefix_bitmap = np.zeros(2**prefix_bits, bool)
        self._prefix_bitmap[self._shingles >> self._shift] = True

    def find_matches(self, texts: Sequence[str]) -> list[HoldoutMatch | None]:
        """Return the best holdout match for each of `texts`, or None if it is below `threshold`."""
        return [self._find_match(*digests) for digests in _hash_texts(texts)]

    def _find_match(self, digest: bytes, shingles: Hashes) -> HoldoutMatch | None:
        if digest in self._id_by_digest:
            return HoldoutMatch(self._id_by_digest[digest], "exact", 1.0)
        # Fast path: most texts share too few shingles with the entire holdout to reach the
        # threshold.
        max_shared_count = np.count_nonzero(self._prefix_bitmap[shingles >> self._shift])
        if not max_shared_count or max_shared_count / len(shingles) < self.threshold:
            return None
        start_indices = self._shingles.searchsorted(shingles)
        is_indexed = self._shingles.take(start_indices, mode="clip") == shingles
        if is_indexed.mean() < self.threshold:
            return None
        start_indices = start_indices[is_indexed]
        counts = self._shingles.searchsorted(shingles[is_indexed], side="right") - start_indices
        posting_indices = np.arange(counts.sum()) + (
            start_indices - counts.cumsum() + counts
        ).repeat(counts)
        document_indices, shared_counts = np.unique(
            self._document_indices[posting_indices], return_counts=True
        )
        similarities = shared_counts / (
            len(shingles) + self._shingle_counts[document_indices] - shared_counts
        )
        best_index = similarities.argmax()
        if similarities[best_index] < self.threshold:
            return None
        return HoldoutMatch(
            self._ids[document_indices[best_index]], "near", float(similarities[best_index])
        )


def _hash_texts(texts: Sequence[str]) -> Iterator[tuple[bytes, Hashes]]:
    """Yield the SHA-256 digest and the shingle hashes of each of `texts`."""
    if texts:
        scan = scan_texts(texts)
        spans = scan.documents[["start", "end"]].tolist()
        for (start, end), shingles in zip(spans, iter_shingle_sets(scan), strict=True):
            yield sha256(scan.text[start:end].data).digest(), shingles
