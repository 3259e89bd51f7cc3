"""Selects a lexicon's entries and computes their document frequencies. It needs no labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from stream_gate.inference.boilerplate.fluency_features import LETTER_CODE_COUNT, LETTER_CODES
from stream_gate.inference.boilerplate.lexicon import ENTRY_DTYPE, Lexicon, build_lexicon
from stream_gate.inference.hash_table import Keys
from stream_gate.inference.model_parts import Floats
from stream_gate.training.boilerplate.samples import Sample

# The (minimum site count, maximum entry count) for each key type. The minimum excludes keys that
# are specific to one site. The most frequent keys are selected.
_LIMITS_BY_KEY_TYPE = {"words": (3, 24_000), "pairs": (4, 34_000), "lines": (2, 6_000)}


def fit_vocabulary(pages: Sequence[Sample], prose: Sequence[Sample]) -> Lexicon:
    """Return a lexicon of the frequent keys in `pages`, with zero weights.

    The letter-bigram table is fitted on `prose`, which covers more languages.
    """
    keys_by_site = defaultdict(list)
    for sample in pages:
        keys_by_site[sample.variant.site].append(sample.keys)
    entry_arrays = []
    for key_type, (min_sites, max_entries) in _LIMITS_BY_KEY_TYPE.items():
        keys, site_counts = count_document_frequencies(
            np.concatenate([getattr(keys, key_type) for keys in site_keys])
            for site_keys in keys_by_site.values()
        )
        top_indices = np.argsort(-site_counts, kind="stable")[
            : min(max_entries, np.count_nonzero(site_counts >= min_sites))
        ]
        entries = np.zeros(len(top_indices), ENTRY_DTYPE)
        entries["key"] = keys[top_indices]
        entries["spread"] = compute_spread(site_counts[top_indices], len(keys_by_site))
        entry_arrays.append(entries)
    entries = np.concatenate(entry_arrays)
    sorted_entries = entries[np.argsort(-entries["spread"], kind="stable")]
    return build_lexicon(sorted_entries, _fit_letter_surprisal(prose or pages))


def compute_spread(document_counts: Floats, total_count: float) -> Floats:
    """Return 1 minus the IDF, where the IDF is normalized to the range 0 to 1."""
    return np.asarray(np.clip(np.log(document_counts) / np.log(total_count), 0, 1), np.float32)


def count_document_frequencies(key_sets: Iterable[Keys]) -> tuple[Keys, Floats]:
    """Return the distinct nonzero keys, and the number of `key_sets` that contain each."""
    keys, counts = np.unique(
        np.concatenate([get_unique_keys(key_set) for key_set in key_sets]), return_counts=True
    )
    return keys[keys != 0], counts[keys != 0].astype(np.float32)


def get_unique_keys(keys: Keys) -> Keys:
    # With `return_counts`, NumPy uses a sort, which is faster.
    return np.unique(keys, return_counts=True)[0]


def _fit_letter_surprisal(samples: Sequence[Sample]) -> Floats:
    codes = LETTER_CODES.astype(np.intp)
    text = " ".join(sample.variant.text[:2000] for sample in samples).encode(errors="replace")
    letters = codes[np.frombuffer(text, np.uint8)]
    bigram_counts = (
        np.bincount(letters[:-1] * LETTER_CODE_COUNT + letters[1:], minlength=LETTER_CODE_COUNT**2)
        + 1.0
    )
    bigram_counts = bigram_counts.reshape(LETTER_CODE_COUNT, LETTER_CODE_COUNT)
    bigram_counts[0, 0] = 1
    surprisal = -np.log(bigram_counts / bigram_counts.sum(axis=1, keepdims=True))
    surprisal -= np.average(surprisal, weights=bigram_counts)
    surprisal[0, 0] = 0
    return np.ravel(surprisal).astype(np.float32)
