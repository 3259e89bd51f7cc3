"""The sketches that `duplicates.js` searches. Only documents that can match are included."""

from typing import Any

import numpy as np

from stream_gate.dedup.index import get_band_count
from stream_gate.jobs.profile.duplicates import find_similar_rows
from stream_gate.jobs.profile.sample import KEEPS_PREVIOUS_COLUMN
from stream_gate.jobs.profile.variants import CleaningVariants
from stream_gate.policy.duplicates import DuplicatesConfig


def build_duplicates_data(
    config: DuplicatesConfig | None, variants: CleaningVariants
) -> dict[str, Any] | None:
    """Return the page's `duplicates` object, or None for a policy without the block.

    `rows` lists sampled documents in input order. `sketch_of` has, for each row of the table, the
    1-based index of its sketch in `digests` and `signatures`, or 0. Equal ids have equal `keys`.
    """
    entries, sample_size = variants.table.entries, len(variants.donors)
    if config is None or entries is None:
        return None
    _, keys, key_counts = np.unique(
        entries["key_hash"][:sample_size], return_inverse=True, return_counts=True
    )
    document_rows = np.append(np.arange(sample_size), variants.rows)
    is_included = key_counts[keys] > 1
    is_included[document_rows[find_similar_rows(entries)]] = True
    (rows,) = is_included.nonzero()

    has_sketch = is_included[document_rows] & (entries["digest"] != 0)
    sketches, sketch_indices = np.unique(
        np.column_stack([entries["digest"], entries["signature"]])[has_sketch],
        axis=0,
        return_inverse=True,
    )
    sketch_of = np.zeros(len(entries), np.uint32)
    sketch_of[has_sketch] = sketch_indices + 1
    return {
        "rows": rows[np.argsort(entries["offset"][rows])].astype(np.uint32),
        "keys": (keys * is_included).astype(np.uint32),
        "keeps_previous": variants.table.columns[KEEPS_PREVIOUS_COLUMN].astype(np.uint8),
        "sketch_of": sketch_of,
        "digests": np.unique(sketches[:, 0], return_inverse=True)[1].astype(np.uint32),
        "signatures": sketches[:, 1:].astype("<u8", order="C").view(np.uint8),
        "band_count": get_band_count(config.near.min_similarity),
        "min_similarity": config.near.min_similarity,
        "actions": {"exact": config.exact.action, "near": config.near.action},
    }
