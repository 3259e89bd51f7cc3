"""The deduplication steps: sketch each kept document, then look it up in the index.

Sketching is stateless, so it runs wherever the document is judged. The lookup needs an index.
"""

import json
import os
import re
from collections.abc import Sequence
from hashlib import blake2b
from zlib import crc32

import numpy as np

from stream_gate.core.verdict import ACTIONS, Issue, QualityAction, VerdictColumns
from stream_gate.dedup.index import (
    MAX_ID_BYTES,
    DuplicateIndex,
    DuplicateMatch,
    get_key_hashes,
    hash_identity,
)
from stream_gate.dedup.index_kernels import (
    DELETED,
    INDEX_ENTRY_DTYPE,
    MARKED_DUPLICATE,
    ORIGINAL,
    REJECTED,
    STOPPED_EXACT,
    STOPPED_NEAR,
    LookupConfig,
)
from stream_gate.dedup.minhash import SKETCH_DTYPE, compute_sketches
from stream_gate.inference.boilerplate.detector import Detector
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.records import Records
from stream_gate.policy.blocks import Bands
from stream_gate.policy.duplicates import DuplicatesConfig
from stream_gate.policy.rules import merge_blocks
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.scoring import get_max_score
from stream_gate.text.scan import Records as Table
from stream_gate.text.scan import scan_texts

DUPLICATE, NEAR_DUPLICATE = "duplicate", "near_duplicate"

_REDACTION_PLACEHOLDER_PATTERN = re.compile(r"\[[a-z][a-z0-9_]*\]")
_to_json = json.JSONEncoder(sort_keys=True, default=repr).encode


class Deduplicator:
    """Detects exact and near duplicates.

    `config_hash` identifies the settings. A duplicate that was stopped under another hash is judged
    again.
    """

    def __init__(self, config: DuplicatesConfig, policy: QualityPolicy, detector: Detector) -> None:
        self.config = config
        self.config_hash = crc32(config.model_dump_json(exclude={"max_documents"}).encode()) | 1
        self._detector = detector
        self._bands_by_rule: dict[str | None, Bands] = {
            None: policy.bands,
            **{rule.name: merge_blocks(policy.bands, rule.bands) for rule in policy.rules or ()},
        }
        self.lookup_params = build_lookup_config(config)

    def warm_up(self) -> None:
        seed = np.ones(1, np.uint64)
        compute_sketches(
            self._detector, scan_texts(["Warm."]), np.zeros(1, np.intp), seed, ["Warm."]
        )
        index = DuplicateIndex()
        index.put_entries(np.zeros(1, INDEX_ENTRY_DTYPE), [b""], 1)
        index.find_duplicates(np.zeros(1, INDEX_ENTRY_DTYPE), [b""], self.lookup_params)
        index.get_entries(seed)
        index.adopt_word_digests(np.zeros(1, INDEX_ENTRY_DTYPE), seed)
        index.find_orphans(self.config_hash)

    def compute_sketches(self, batch: Batch, *, include_stopped: bool = False) -> None:
        """Set `batch.sketches` from the redacted texts, so that none leaks a sensitive value."""
        seeds, verdicts = self._compute_scope_seeds(batch.records), batch.verdicts
        rows = [
            row
            for row, (action, doc_id) in enumerate(
                zip(verdicts.action, verdicts.doc_id, strict=True)
            )
            if (include_stopped or action.kept) and seeds[row] and 4 * len(doc_id) <= MAX_ID_BYTES
        ]
        if rows:
            texts, measurements = batch.documents.texts, batch.measurements
            scan = measurements.scan if texts == measurements.documents.texts else scan_texts(texts)
            row_seeds = np.array([seeds[row] for row in rows], np.uint64)
            indexed_texts = [verdicts.clean_text[row] or texts[row] for row in rows]
            batch.sketches = compute_sketches(
                self._detector, scan, np.array(rows, np.intp), row_seeds, indexed_texts
            )

    def mark_duplicates(
        self,
        verdicts: VerdictColumns,
        entries: Table,
        index: DuplicateIndex,
        rows: Sequence[int] | None = None,
    ) -> dict[int, DuplicateMatch]:
        """Mark the duplicates in `verdicts`, and return the match with each original, keyed by row.

        `rows` maps each entry to its row, and defaults to the identity. `entries` are updated in
        place to their new state in `index`.
        """
        rows = range(len(entries)) if rows is None else rows
        entries["settings_hash"] = self.config_hash
        ids = [
            verdicts.doc_id[row].encode(errors="replace") if kind else b""
            for row, kind in zip(rows, entries["kind"].tolist(), strict=True)
        ]
        matches = {
            rows[entry_index]: match
            for entry_index, match in index.find_duplicates(
                entries, ids, self.lookup_params
            ).items()
        }
        for row, match in matches.items():
            issue, action = self._get_issue_and_action(match)
            if ACTIONS.index(action) > ACTIONS.index(verdicts.action[row]):
                bands = self._bands_by_rule[verdicts.rule[row]]
                verdicts.action[row] = action
                verdicts.quality_score[row] = get_max_score(bands, action)
            verdicts.issues[row] += (issue,)
            verdicts.duplicate_of[row], verdicts.similarity[row] = match.doc_id, match.similarity
        return matches

    def _get_issue_and_action(self, match: DuplicateMatch) -> tuple[Issue, QualityAction]:
        original_description = (
            "a document that a reviewer rejected" if match.rejected else "an indexed document"
        )
        if match.exact:
            issue = Issue(DUPLICATE, f"The content is the same as in {original_description}.")
            action = self.config.exact.action
        else:
            message = f"The content is {match.similarity:.0%} similar to {original_description}."
            issue, action = Issue(NEAR_DUPLICATE, message), self.config.near.action
        return issue, QualityAction.QUARANTINE if match.rejected else action

    def _compute_scope_seeds(self, records: Records) -> list[int]:
        """Return a hash seed for the scope of each of `records`, or 0 if the scope is unknown."""
        if not (paths := self.config.scope_fields):
            return [1] * len(records)
        scopes = [
            "" if any(value in (None, "", [], {}) for value in values) else _to_json(values)
            for values in zip(*map(records.get_column, paths), strict=True)
        ]
        # Treat a redacted scope as unknown, because different scopes get the same placeholder.
        seeds = {
            scope: int.from_bytes(blake2b(f"{paths}{scope}".encode(), digest_size=8).digest())
            for scope in set(scopes)
            if scope and not _REDACTION_PLACEHOLDER_PATTERN.search(scope, 1)
        }
        return [seeds.get(scope, 0) for scope in scopes]


def build_lookup_config(config: DuplicatesConfig) -> LookupConfig:
    return LookupConfig(
        config.near.min_similarity,
        DELETED if config.exact.action.kept else STOPPED_EXACT,
        MARKED_DUPLICATE if config.near.action.kept else STOPPED_NEAR,
        config.max_documents,
    )


def build_index_entries(batch: Batch, keys: Sequence[bytes], rows: Sequence[int]) -> Table:
    """Return the index entries for `rows` of `batch`, named by `keys`.

    A row of -1 is a deletion.
    """
    entries = np.zeros(len(keys), INDEX_ENTRY_DTYPE)
    entries["key_hash"] = get_key_hashes(keys)
    if batch.sketches is not None:
        sketches = np.append(batch.sketches, np.zeros(1, SKETCH_DTYPE))[np.array(rows, np.intp)]
        entries["digest"], entries["signature"] = sketches["digest"], sketches["signature"]
        entries["kind"][entries["digest"] != 0] = ORIGINAL
        verdicts = batch.verdicts
        for index in entries["kind"].nonzero()[0].tolist() if any(verdicts.review) else ():
            if verdicts.review[rows[index]]:  # Deduplication never overrides a reviewer.
                is_rejected = verdicts.action[rows[index]] is QualityAction.REJECT
                entries["kind"][index] = REJECTED if is_rejected else MARKED_DUPLICATE
    return entries


def build_index_entries_by_id(batch: Batch) -> tuple[Table, list[int]]:
    """Return the index entries of `batch`, keyed by document id, and their rows.

    Outside a stream, records with the same explicit id are versions of one document.
    """
    ids = batch.records.documents.declared_ids
    rows = [
        row
        for row, keeps_previous in enumerate(batch.verdicts.keeps_previous)
        if not keeps_previous
    ]
    encoded_ids = [
        (ids[row] or "").encode(errors="surrogatepass") or os.urandom(16) for row in rows
    ]
    return build_index_entries(batch, list(map(hash_identity, encoded_ids)), rows), rows
