"""Trains the block model from scratch. Training is deterministic."""

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream_gate.inference.html.block_model import add_context_features, build_feature_matrix
from stream_gate.inference.html.context_features import LOCAL_FEATURE_COUNT
from stream_gate.inference.html.lexical_features import build_vocabulary
from stream_gate.inference.model_parts import Arrays, Floats
from stream_gate.text.scan import Indices
from stream_gate.training.examples import TrainingSets, build_insufficient_data_error
from stream_gate.training.html.labelled_pages import LabelledPage, generate_variants, label_page
from stream_gate.training.html.vocabulary_trainer import VocabularyTrainer
from stream_gate.training.solvers import WeightedDataset, fit_mlp

MIN_SITES = 40
_FOLD_COUNT = 5
_SAMPLED_BLOCKS_PER_PAGE = 100  # Per unit of page weight.


def fit_html_part(training_sets: TrainingSets) -> Arrays | None:
    return (
        fit_block_model(list(filter(None, map(label_page, training_sets.html))))
        if training_sets.html
        else None
    )


def fit_block_model(pages: Sequence[LabelledPage]) -> Arrays:
    """Train the block model on `pages`, and return its tensors."""
    page_counts = Counter(page.site for page in pages)
    if len(page_counts) < MIN_SITES:
        raise build_insufficient_data_error(
            "sites with HTML pages and their main content", len(page_counts), MIN_SITES
        )
    rng = np.random.default_rng(0)
    pages = [
        page._replace(sample_weights=page.sample_weights / page_counts[page.site] ** 0.25)
        for page in pages
    ]
    vocabulary_trainer = VocabularyTrainer(pages, [_sample_blocks(page, rng) for page in pages])
    folds = np.array([zlib.adler32(page.site.encode()) % _FOLD_COUNT for page in pages])
    # Train the MLPs on out-of-fold vocabulary scores, which match the accuracy on new sites.
    fold_vocabularies = [
        [
            build_vocabulary(*vocabulary_arrays)
            for vocabulary_arrays in vocabulary_trainer.fit(folds != fold)
        ]
        for fold in range(_FOLD_COUNT)
    ]
    examples = [
        (
            variant,
            build_feature_matrix(variant.page, variant.block_features, *fold_vocabularies[fold]),
        )
        for page, fold in zip(pages, folds, strict=True)
        for variant in generate_variants(page, rng)
    ]
    local_mlp = fit_mlp(
        _build_dataset(examples, LOCAL_FEATURE_COUNT, rng), epochs=3, weight_decay=1.0
    )
    for example, features in examples:
        add_context_features(example.page, example.block_features, local_mlp, features)
    context_mlp = fit_mlp(
        _build_dataset(examples, None, rng),
        epochs=3,
        cooldown_epochs=1,
        weight_decay=2.0,
        ensemble_size=6,
    )

    arrays: Arrays = {}
    for name, (keys, weights) in zip(
        ("wording", "naming"), vocabulary_trainer.fit(folds >= 0), strict=True
    ):
        arrays[f"{name}.keys"], arrays[f"{name}.weights"] = keys, weights.astype(np.float16)
    for name, mlp in (("first_look", local_mlp), ("second_look", context_mlp)):
        arrays |= mlp.to_arrays(name)
    return arrays


def _sample_blocks(page: LabelledPage, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Return the indices and compensating weights of a weighted sample of the blocks of `page`.

    Most blocks have a very low weight.
    """
    sample_weights = page.sample_weights * _SAMPLED_BLOCKS_PER_PAGE
    rows = np.flatnonzero(rng.random(len(sample_weights)) < sample_weights)
    return rows, (np.maximum(sample_weights[rows], 1) / 2).astype(np.float32)


def _build_dataset(
    examples: list[tuple[LabelledPage, Floats]], feature_count: int | None, rng: np.random.Generator
) -> WeightedDataset:
    page_datasets = []
    for example, features in examples:
        rows, sample_weights = _sample_blocks(example, rng)
        page_datasets.append(
            (features[:feature_count, rows].T, example.labels[rows].round(), sample_weights)
        )
    inputs, labels, sample_weights = map(np.concatenate, zip(*page_datasets, strict=True))
    return inputs, labels, sample_weights
