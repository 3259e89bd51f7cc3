"""Fits a weight for each word and element name that several sites use, by logistic regression."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_gate.inference.hash_table import MAX_ENTRIES, Keys
from stream_gate.inference.html.block_features import BLOCK_COLUMN
from stream_gate.inference.html.lexical_features import (
    DISTINCT_KEY_BITS,
    FAR_DECAY,
    NEAR_DECAY,
    ROOT_DEPTH,
)
from stream_gate.inference.model_parts import Floats
from stream_gate.text.scan import Indices
from stream_gate.training.adagrad import fit_hashed_linear_weights
from stream_gate.training.html.labelled_pages import LabelledPage

VocabularyArrays = tuple[Keys, Floats]  # The keys, and one row of weights per key.

_MIN_SITES = 4
_WORD_LEARNING_RATE, _NEAR_LEARNING_RATE, _FAR_LEARNING_RATE = 0.3, 0.3, 0.06


class VocabularyTrainer:
    """Fits vocabularies on sparse matrices of sampled blocks' words and ancestor names."""

    def __init__(self, pages: Sequence[LabelledPage], samples: Sequence[tuple[Indices, Floats]]):
        sampled_blocks = [(page, rows) for page, (rows, _) in zip(pages, samples, strict=True)]
        site_ids = np.unique([page.site for page in pages], return_inverse=True)[1]
        self._page_indices = np.repeat(
            np.arange(len(pages)), [len(rows) for _, rows in sampled_blocks]
        )
        self._labels = np.concatenate([page.labels[rows] for page, rows in sampled_blocks])
        self._sample_weights = np.concatenate([sample_weights for _, sample_weights in samples])
        # Include size and link density as covariates, so that the weights fit only what those do
        # not explain.
        covariates = [
            page.block_features.features[[BLOCK_COLUMN.size, BLOCK_COLUMN.linked]].T[rows]
            for page, rows in sampled_blocks
        ]
        self._covariates = np.column_stack(
            [np.concatenate(covariates), np.full(len(self._labels), 3)]
        )

        word_keys = np.concatenate(
            [page.block_features.word_keys[rows] for page, rows in sampled_blocks]
        )
        rows, positions = np.nonzero(word_keys)
        self._word_keys, word_matrix = _build_bag_of_keys(
            rows, word_keys[rows, positions], site_ids[self._page_indices]
        )

        elements = np.concatenate([page.page.elements for page in pages])
        element_counts = [len(page.page.elements) for page in pages]
        element_offsets = np.cumsum(element_counts) - element_counts
        name_counts = [len(page.page.names) for page in pages]
        first_names = elements["first_name"] + np.repeat(
            np.cumsum(name_counts) - name_counts, element_counts
        )
        names_per_element = elements["end_name"] - elements["first_name"]
        element_indices = np.repeat(np.arange(len(elements)), names_per_element)
        positions = (
            np.arange(len(element_indices))
            + (first_names - np.cumsum(names_per_element) + names_per_element)[element_indices]
        )
        names = np.concatenate([page.page.names for page in pages])[positions]
        self._name_keys, name_matrix = _build_bag_of_keys(
            element_indices, names, np.repeat(site_ids, element_counts)
        )

        leaves = np.concatenate(
            [page.page.blocks["element"][rows] for page, rows in sampled_blocks]
        )
        parents = elements["parent"] + np.repeat(element_offsets, element_counts)
        distances = _compute_ancestor_distances(
            leaves + element_offsets[self._page_indices], parents, elements["depth"]
        )
        self._near_name_matrix, self._far_name_matrix = (
            self._prepend_covariates(_apply_decay(distances, decay_factor) @ name_matrix)
            for decay_factor in (NEAR_DECAY, FAR_DECAY)
        )
        self._word_matrix = self._prepend_covariates(word_matrix)

    def _prepend_covariates(self, matrix: sparse.csr_array) -> sparse.csr_array:
        return sparse.hstack([sparse.csr_array(self._covariates), matrix], "csr", np.float32)

    def fit(self, page_mask: NDArray[np.bool_]) -> tuple[VocabularyArrays, VocabularyArrays]:
        """Return the word and name vocabularies, fitted on the pages in `page_mask`."""
        covariate_count = self._covariates.shape[1]

        def fit_weights(matrix: sparse.csr_array, learning_rate: float) -> Floats:
            return fit_hashed_linear_weights(
                matrix,
                self._labels,
                self._sample_weights * page_mask[self._page_indices],
                learning_rate=learning_rate,
                dropout=0,
            )[covariate_count:]

        name_weights = [
            fit_weights(self._near_name_matrix, _NEAR_LEARNING_RATE),
            fit_weights(self._far_name_matrix, _FAR_LEARNING_RATE),
        ]
        word_weights = fit_weights(self._word_matrix, _WORD_LEARNING_RATE)[:, None]
        return (self._word_keys, word_weights), (self._name_keys, np.column_stack(name_weights))


def _build_bag_of_keys(
    rows: Indices, keys: Keys, site_ids: Indices
) -> tuple[Keys, sparse.csr_array]:
    """Return the vocabulary's keys, and a sparse matrix with one column per key.

    `site_ids` has the site of each matrix row.
    """
    key_site_pairs = np.unique(keys.astype(np.int64) << 24 | site_ids[rows])
    vocabulary_keys, site_counts = np.unique(
        (key_site_pairs >> 24).astype(np.uint32), return_counts=True
    )
    vocabulary_keys = vocabulary_keys[
        np.argsort(-site_counts, kind="stable")[
            : min(np.sum(site_counts >= _MIN_SITES), MAX_ENTRIES)
        ]
    ]
    # On a slot collision, keep the more frequent key.
    vocabulary_keys = np.sort(
        vocabulary_keys[np.unique(vocabulary_keys % 2**DISTINCT_KEY_BITS, return_index=True)[1]]
    )
    in_vocabulary = np.isin(keys, vocabulary_keys)
    values = 1 / np.sqrt(np.bincount(rows)[rows[in_vocabulary]], dtype=np.float32)
    coordinates = rows[in_vocabulary], np.searchsorted(vocabulary_keys, keys[in_vocabulary])
    return vocabulary_keys, sparse.csr_array(
        (values, coordinates), (len(site_ids), len(vocabulary_keys))
    )


def _compute_ancestor_distances(
    leaves: Indices, parents: Indices, depths: Indices
) -> sparse.csr_array:
    """Return a sparse matrix of 1 plus the distance from each block to each of its ancestors."""
    rows, shape = np.arange(len(leaves)), (len(leaves), len(parents))
    levels: list[tuple[Indices, Indices, Indices]] = []
    while len(rows):
        is_below_root = depths[leaves] > ROOT_DEPTH
        rows, leaves = rows[is_below_root], leaves[is_below_root]
        levels.append((np.full(len(rows), len(levels) + 1), rows, leaves))
        leaves = parents[leaves]
    distances, rows, ancestors = map(np.concatenate, zip(*levels, strict=True))
    return sparse.csr_array((distances, (rows, ancestors)), shape)


def _apply_decay(distances: sparse.csr_array, decay_factor: float) -> sparse.csr_array:
    decay_weights = (decay_factor ** (distances.data - 1)).astype(np.float32)
    return sparse.csr_array((decay_weights, distances.indices, distances.indptr), distances.shape)
