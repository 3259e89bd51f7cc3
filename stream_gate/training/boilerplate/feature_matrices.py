"""Builds each model's training matrix with the same feature code that scoring uses."""

from collections.abc import Callable, Sequence

import numpy as np

from stream_gate.inference.boilerplate.context_features import compute_context_features
from stream_gate.inference.boilerplate.lexicon import Lexicon, lookup_document_ids
from stream_gate.inference.boilerplate.scoring import (
    DOCUMENT_FEATURE_COUNT,
    DetectorWeights,
    compute_document_features,
    score_segments,
)
from stream_gate.inference.boilerplate.segment_features import compute_segment_features
from stream_gate.inference.boilerplate.span_features import (
    compute_span_features,
    find_span_boundaries,
)
from stream_gate.inference.model_parts import Floats
from stream_gate.training.boilerplate.samples import Sample
from stream_gate.training.solvers import WeightedDataset

# Returns the lexicon to use for a sample. In-sample lexicon scores are overfitted, so training uses
# out-of-fold lexicons to match the accuracy on new sites.
LexiconSelector = Callable[[Sample], Lexicon]


def build_segment_dataset(
    samples: Sequence[Sample],
    select_lexicon: LexiconSelector,
    linear_model: Floats | None,
    max_rows: int,
) -> WeightedDataset:
    """Return about `max_rows` of segment features, or of line model inputs with `linear_model`."""

    def build_rows(sample: Sample) -> WeightedDataset:
        lexicon = select_lexicon(sample)
        ids = lookup_document_ids(lexicon, sample.keys)
        features = compute_segment_features(
            lexicon.entries, sample.scan, sample.terms, sample.segments, sample.keys, ids
        )
        if linear_model is not None:
            features = compute_context_features(
                linear_model, sample.segments, features, sample.coverage
            )
        return features, sample.labels, sample.segment_weights

    return _subsample_rows(samples, build_rows, max_rows)


def build_span_dataset(
    samples: Sequence[Sample],
    select_lexicon: LexiconSelector,
    weights: DetectorWeights,
    max_rows: int,
) -> WeightedDataset:
    """Return about `max_rows` of the span model's inputs. Each of `samples` must be a full text."""

    def build_rows(sample: Sample) -> WeightedDataset:
        lexicon, arrays = select_lexicon(sample), (sample.scan, sample.terms, sample.segments)
        ids, *scores = score_segments(weights._replace(lexicon=lexicon), *arrays, 1.0)
        starts = find_span_boundaries(sample.segments)[:-1]
        span_weights = np.add.reduceat(sample.segment_weights, starts)
        labels = np.add.reduceat(sample.labels * sample.segment_weights, starts) / span_weights
        features = compute_span_features(lexicon.entries, *arrays, ids.words, *scores)
        return features, labels.clip(0, 1), span_weights

    return _subsample_rows(samples, build_rows, max_rows)


def _subsample_rows(
    samples: Sequence[Sample], build_rows: Callable[[Sample], WeightedDataset], max_rows: int
) -> WeightedDataset:
    """Concatenate the rows of `samples`. Low-weight rows are subsampled and reweighted."""
    min_weight = sum(float(sample.segment_weights.sum()) for sample in samples) / max_rows
    rng, rows, labels, sample_weights = np.random.default_rng(0), [], [], []
    for features, targets, row_weights in map(build_rows, samples):
        is_sampled = rng.random(len(features)) * min_weight < row_weights
        rows.append(features[is_sampled])
        labels.append(targets[is_sampled])
        sample_weights.append(np.maximum(row_weights[is_sampled], min_weight))
    return np.concatenate(rows), np.concatenate(labels), np.concatenate(sample_weights)


def build_document_matrix(
    samples: Sequence[Sample], select_lexicon: LexiconSelector, weights: DetectorWeights
) -> Floats:
    """Return the document models' input matrix, with one row per sample."""
    rows = np.zeros((len(samples), DOCUMENT_FEATURE_COUNT), np.float32)
    for sample, row in zip(samples, rows, strict=True):
        fold_weights = weights._replace(lexicon=select_lexicon(sample))
        compute_document_features(
            fold_weights, sample.scan, sample.terms, sample.segments, sample.coverage, row
        )
    return rows


def get_junk_labels(samples: Sequence[Sample]) -> Floats:
    return np.array([sample.variant.junk for sample in samples], np.float32)
