"""Fine-tunes a detector on a user's labels, with a replay buffer to limit forgetting."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from stream_gate.inference.boilerplate.lexicon import (
    ENTRY_DTYPE,
    Lexicon,
    build_lexicon,
    lookup_ids,
)
from stream_gate.inference.boilerplate.scoring import DetectorWeights
from stream_gate.inference.boilerplate.segmentation import SamplingConfig
from stream_gate.inference.mlp import MLP, compute_logits
from stream_gate.training.boilerplate.feature_matrices import (
    build_document_matrix,
    build_segment_dataset,
    get_junk_labels,
)
from stream_gate.training.boilerplate.lexicon_weights import fit_document_weights
from stream_gate.training.boilerplate.replay_buffer import ReplayBuffer
from stream_gate.training.boilerplate.samples import Sample, build_samples
from stream_gate.training.boilerplate.variants import build_original_variant
from stream_gate.training.boilerplate.vocabulary import count_document_frequencies
from stream_gate.training.examples import Example, build_insufficient_data_error
from stream_gate.training.folds import FOLD_COUNT
from stream_gate.training.solvers import fine_tune_mlp

MIN_EXAMPLES_PER_CLASS = 10

_MIN_DOCUMENT_COUNT = 3
_MAX_SEGMENT_ROWS = 100_000


@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def fine_tune_detector(
    weights: DetectorWeights, replay_buffer: ReplayBuffer, examples: Sequence[Example]
) -> DetectorWeights:
    """Return `weights` fine-tuned on the labelled `examples`."""
    variants = list(map(build_original_variant, examples))
    samples = build_samples(variants)
    line_samples = [sample for sample in samples if sample.variant.has_word_labels]
    if line_samples:
        dataset = build_segment_dataset(
            line_samples, lambda _: weights.lexicon, weights.linear_model, _MAX_SEGMENT_ROWS
        )
        weights = weights._replace(
            line_model=fine_tune_mlp(weights.line_model, dataset, replay_buffer.segments)
        )
        weights = weights._replace(
            web_page_model=_fine_tune_web_page_model(weights, replay_buffer, line_samples)
        )

    junk_labels = get_junk_labels(samples)
    for label, count in (("good", np.sum(junk_labels < 0.5)), ("junk", np.sum(junk_labels >= 0.5))):
        if count < MIN_EXAMPLES_PER_CLASS:
            raise build_insufficient_data_error(
                f"documents labelled {label}", int(count), MIN_EXAMPLES_PER_CLASS
            )
    weights = weights._replace(lexicon=_extend_vocabulary(weights.lexicon, samples))
    fold_lexicons = [
        _fine_tune_lexicon(weights.lexicon, [sample for sample in samples if sample.fold != fold])
        for fold in range(FOLD_COUNT)
    ]
    scored_samples = build_samples(
        variants, [SamplingConfig(*config_row) for config_row in weights.sampling_configs.tolist()]
    )
    rows = build_document_matrix(scored_samples, lambda sample: fold_lexicons[sample.fold], weights)
    junk_labels = get_junk_labels(scored_samples)
    uniform_weights = np.ones(len(scored_samples), np.float32)
    # Junk is not necessarily unnatural, so a junk example's target is the model's current output.
    # Only good labels update the unnatural-text model.
    unnatural_targets = junk_labels * expit(compute_logits(weights.unnatural_model, rows))
    return weights._replace(
        lexicon=_fine_tune_lexicon(weights.lexicon, samples),
        page_model=fine_tune_mlp(
            weights.page_model, (rows, junk_labels, uniform_weights), replay_buffer.documents
        ),
        unnatural_model=fine_tune_mlp(
            weights.unnatural_model,
            (rows, unnatural_targets, uniform_weights),
            replay_buffer.documents,
        ),
    )


def _fine_tune_web_page_model(
    weights: DetectorWeights, replay_buffer: ReplayBuffer, line_samples: list[Sample]
) -> MLP:
    """Return a model that also lets cleaning apply to texts with labelled boilerplate lines."""
    if not weights.web_page_model.hidden.any():  # An older model, which must stay recognizable.
        return weights.web_page_model
    rows = build_document_matrix(line_samples, lambda _: weights.lexicon, weights)
    targets = np.array([sample.labels.any() for sample in line_samples], np.float32)
    dataset = rows, targets, np.ones_like(targets)
    return fine_tune_mlp(weights.web_page_model, dataset, replay_buffer.documents)


def _extend_vocabulary(lexicon: Lexicon, samples: list[Sample]) -> Lexicon:
    """Return `lexicon` with entries for the frequent words of `samples` that it lacks.

    Their `spread` is 0, so the features still count them as out of vocabulary.
    """
    keys, document_counts = count_document_frequencies(sample.keys.words for sample in samples)
    new_indices = np.flatnonzero(
        (document_counts >= _MIN_DOCUMENT_COUNT) & (lookup_ids(lexicon, keys) == 0)
    )
    new_entries = np.zeros(len(new_indices), ENTRY_DTYPE)
    new_entries["key"] = keys[new_indices[np.argsort(-document_counts[new_indices], kind="stable")]]
    return build_lexicon(np.concatenate([lexicon.entries, new_entries]), lexicon.letter_pairs)


def _fine_tune_lexicon(lexicon: Lexicon, samples: list[Sample]) -> Lexicon:
    tuned_lexicon = lexicon._replace(entries=lexicon.entries.copy())
    if samples:
        fit_document_weights(tuned_lexicon, samples, "page", get_junk_labels(samples).tolist())
    return tuned_lexicon
