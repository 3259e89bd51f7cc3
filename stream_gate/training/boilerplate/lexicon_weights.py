"""Fits the weights of a lexicon's entries by regression on labelled pages."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from stream_gate.inference.boilerplate.lexicon import Lexicon, lookup_document_ids
from stream_gate.inference.boilerplate.segment_features import COLUMN, compute_segment_features
from stream_gate.inference.hash_table import Ids
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import kernel
from stream_gate.training.adagrad import fit_hashed_linear_weights
from stream_gate.training.boilerplate.samples import Sample

_MIN_PROSE_WORDS = 8  # A segment with at least this many words counts as prose.
_DOCUMENT_STRIDE = 8
_DECAY_LENGTH_WORDS = 80  # At this distance, prose has about a third of the weight.


def fit_lexicon_weights(
    lexicon: Lexicon, pages: Sequence[Sample], documents: Sequence[Sample]
) -> None:
    """Fit all weight fields of `lexicon.entries` in place. `documents` are not web pages."""
    samples = [*pages, *documents]
    fit_document_weights(lexicon, samples, "page", [sample.variant.junk for sample in samples])
    fit_document_weights(lexicon, samples, "chrome", [sample.chrome_label for sample in samples])
    # The segment weights matter most on web pages, so other documents must not outweigh them.
    samples = [*pages, *documents[::_DOCUMENT_STRIDE]]
    _fit_segment_weights(lexicon, [sample for sample in samples if sample.variant.has_word_labels])


def fit_document_weights(
    lexicon: Lexicon, samples: Sequence[Sample], field: str, targets: Sequence[float]
) -> None:
    """Add to the weights in `field` a fit of their residuals for `targets`, one per sample."""
    ids = [lookup_document_ids(lexicon, sample.keys) for sample in samples]
    sample_weights = np.array([sample.variant.weight for sample in samples])
    weights = lexicon.entries[field]
    for id_arrays in ([key_ids.words for key_ids in ids], [key_ids.pairs for key_ids in ids]):
        lengths = np.array(list(map(len, id_arrays)))
        presence = _build_count_matrix(id_arrays, lengths, len(weights)).sign()
        presence = sparse.diags_array(presence.sum(axis=1).clip(1) ** -0.5) @ presence
        residuals = np.asarray(targets) - presence @ weights
        weights += _fit_linear_weights(presence, residuals, sample_weights, 0.25, is_logistic=False)


def _fit_linear_weights(
    features: sparse.csr_array,
    targets: Floats,
    sample_weights: Floats,
    learning_rate: float,
    *,
    is_logistic: bool,
    covariates: Floats | None = None,
) -> Floats:
    """Return the weights of `features`. Those of a bias and of `covariates` are discarded."""
    bias = np.ones((len(targets), 1))
    dense = bias if covariates is None else np.hstack([bias, covariates + 1e-6])  # No zeros.
    return fit_hashed_linear_weights(
        sparse.hstack([sparse.csr_array(dense), features], "csr", np.float32),
        targets,
        sample_weights,
        learning_rate=learning_rate,
        dropout=0.1,
        fixed_count=dense.shape[1],
        is_logistic=is_logistic,
    )[dense.shape[1] :]


def _fit_segment_weights(lexicon: Lexicon, pages: list[Sample]) -> None:
    entries = lexicon.entries
    ids = [lookup_document_ids(lexicon, page.keys) for page in pages]
    lengths = np.concatenate([page.lengths for page in pages])
    scale = sparse.diags_array(lengths**-0.5)  # The same scaling as in the segment features.
    word_matrix = scale @ _build_count_matrix(
        [page_ids.words for page_ids in ids], lengths, len(entries)
    )
    bigram_matrix = scale @ _build_count_matrix(
        [page_ids.pairs for page_ids in ids], lengths, len(entries)
    )
    document_weights = np.concatenate(
        [np.full(len(page.segments), page.document_weight) for page in pages]
    )

    # Include the shape features as covariates, so that the word weights fit only what shape does
    # not explain.
    segment_features = [
        compute_segment_features(entries, page.scan, page.terms, page.segments, page.keys, page_ids)
        for page, page_ids in zip(pages, ids, strict=True)
    ]
    entries["here"] = _fit_linear_weights(
        word_matrix + bigram_matrix,
        np.concatenate([page.labels for page in pages]),
        document_weights * np.sqrt(lengths / 8),
        0.15,
        is_logistic=True,
        covariates=np.concatenate(segment_features)[:, : COLUMN.in_capitals],
    )

    for field, order in (("ahead", slice(None, None, -1)), ("behind", slice(None))):
        prose_averages = [
            _compute_prose_averages(page.labels[order].copy(), page.lengths[order].copy())[order]
            for page in pages
        ]
        boilerplate_weight, prose_weight = np.concatenate(prose_averages).T
        targets = boilerplate_weight / (prose_weight + 1e-3)
        sample_weights = prose_weight * document_weights
        entries[field] = _fit_linear_weights(
            word_matrix, targets, sample_weights, 0.015, is_logistic=False
        )


@kernel
def _compute_prose_averages(labels: Floats, lengths: Floats) -> Floats:
    """Return two moving averages per segment: of the preceding boilerplate prose and all prose."""
    rows = np.empty((len(labels), 2), np.float32)
    boilerplate_weight = prose_weight = 0.0
    for index, length in enumerate(lengths):
        rows[index, 0], rows[index, 1] = boilerplate_weight, prose_weight
        smoothing_factor = length / (length + _DECAY_LENGTH_WORDS) * (length >= _MIN_PROSE_WORDS)
        boilerplate_weight += (labels[index] - boilerplate_weight) * smoothing_factor
        prose_weight += (1 - prose_weight) * smoothing_factor
    return rows


def _build_count_matrix(ids: list[Ids], row_lengths: Floats, column_count: int) -> sparse.csr_array:
    """Split `ids` into rows of `row_lengths`, and return the sparse counts of the nonzero ids."""
    flat_ids = np.concatenate(ids)
    row_offsets = np.concatenate([[0], np.cumsum(row_lengths.astype(np.intp))])
    matrix = sparse.csr_array(
        (1.0 * (flat_ids != 0), flat_ids, row_offsets), (len(row_lengths), column_count)
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
