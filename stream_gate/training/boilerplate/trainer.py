"""Trains a detector from scratch. Training is deterministic."""

import random
from collections.abc import Callable, Sequence

import numpy as np

from stream_gate.inference.boilerplate.detector import ModelMetadata
from stream_gate.inference.boilerplate.lexicon import Lexicon, build_lexicon
from stream_gate.inference.boilerplate.scoring import DetectorWeights, TemplateTable
from stream_gate.inference.boilerplate.segmentation import MAX_SCORED_SAMPLE, SamplingConfig
from stream_gate.inference.mlp import MLP
from stream_gate.inference.model_parts import Arrays
from stream_gate.training.boilerplate.dataset import SampleGroup, SamplesByGroup, build_dataset
from stream_gate.training.boilerplate.document_models import fit_document_models
from stream_gate.training.boilerplate.feature_matrices import (
    LexiconSelector,
    build_segment_dataset,
    build_span_dataset,
)
from stream_gate.training.boilerplate.lexicon_weights import fit_lexicon_weights
from stream_gate.training.boilerplate.replay_buffer import build_replay_buffer
from stream_gate.training.boilerplate.samples import Sample, build_samples
from stream_gate.training.boilerplate.vocabulary import fit_vocabulary
from stream_gate.training.examples import Example, TrainingSets, build_insufficient_data_error
from stream_gate.training.folds import FOLD_COUNT
from stream_gate.training.solvers import fit_linear_model, fit_mlp

MIN_SITES = 40
SAMPLING_CONFIGS = SamplingConfig(10, 36), SamplingConfig(16, 100)
# The cutoff is above 0.5, because losing content is worse than keeping boilerplate.
_STRIP_CUTOFF, _SENTENCE_MARGIN = 0.63, 0.38
_MAX_SEGMENT_ROWS, _MAX_SPAN_ROWS = 700_000, 500_000


def train_detector(
    training_sets: TrainingSets, report_progress: Callable[[str], None]
) -> tuple[DetectorWeights, ModelMetadata, Arrays]:
    """Return the detector's weights, its metadata, and the tensors of its replay buffer."""
    _check_site_counts(training_sets.pages)
    report_progress("Segmenting the texts")
    samples = {
        group: build_samples(variants, (*SAMPLING_CONFIGS, MAX_SCORED_SAMPLE))
        for group, variants in build_dataset(training_sets).items()
    }
    report_progress("Fitting the lexicon")
    lexicon, select_lexicon = _fit_lexicons(samples)
    report_progress("Fitting the line model")
    weights = _fit_line_model(lexicon, samples, select_lexicon)
    report_progress("Fitting the span model")
    weights = weights._replace(span_model=_fit_span_model(samples, select_lexicon, weights))
    report_progress("Fitting the document models")
    weights = fit_document_models(samples, select_lexicon, weights)
    document_count = len(training_sets.pages) + len(training_sets.prose) + len(training_sets.kinds)
    metadata = ModelMetadata(
        strip_cutoff=_STRIP_CUTOFF,
        sentence_margin=_SENTENCE_MARGIN,
        labelled_documents=document_count,
    )
    return weights, metadata, build_replay_buffer(samples.values(), weights)


def _check_site_counts(pages: Sequence[Example]) -> None:
    pages_by_requirement = {
        "good pages": [page for page in pages if page.junk == 0],
        "junk pages": [page for page in pages if page.junk == 1],
        "both kinds of line label": [
            page for page in pages if len(set(page.line_labels or "")) == 2
        ],
    }
    for requirement, matching_pages in pages_by_requirement.items():
        sites = {page.site for page in matching_pages if page.text.strip()}
        if len(sites) < MIN_SITES:
            raise build_insufficient_data_error(f"sites with {requirement}", len(sites), MIN_SITES)


def _select_originals(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.variant.is_original and sample.coverage == 1]


def _fit_lexicons(samples: SamplesByGroup) -> tuple[Lexicon, LexiconSelector]:
    """Return the lexicon of all sites, and a selector of each sample's out-of-fold lexicon."""
    # Exclude blocked pages. They are the only texts in some languages, so every word of those
    # languages would get a junk weight.
    pages = _select_originals(samples[SampleGroup.PAGES])
    documents = _select_originals(samples[SampleGroup.DOCUMENTS])
    natural_prose = [
        sample
        for sample in _select_originals(samples[SampleGroup.PROSE])
        if not sample.variant.junk
    ]

    def fit_without_fold(fold: int | None) -> Lexicon:
        training_pages, training_documents, training_prose = (
            [sample for sample in group if sample.fold != fold]
            for group in (pages, documents, natural_prose)
        )
        lexicon = fit_vocabulary(training_pages + training_documents, training_prose)
        fit_lexicon_weights(lexicon, training_pages, training_documents)
        return lexicon

    fold_lexicons = list(map(fit_without_fold, range(FOLD_COUNT)))
    # Simulate an unsupported language, where the lexicon has only a few of the words: names,
    # numbers and loanwords.
    sparse_lexicons = [
        build_lexicon(full_lexicon.entries[100::8], full_lexicon.letter_pairs)
        for full_lexicon in fold_lexicons
    ]
    return fit_without_fold(None), lambda sample: (
        sparse_lexicons if sample.variant.is_foreign else fold_lexicons
    )[sample.fold]


def _fit_line_model(
    lexicon: Lexicon, samples: SamplesByGroup, select_lexicon: LexiconSelector
) -> DetectorWeights:
    """Fit the line model. The other models in the returned weights are placeholders."""
    # Include some pages without line labels, so that the model also trains on pages that are all
    # content or all boilerplate.
    rng = random.Random(0)
    line_samples = [
        sample
        for sample in samples[SampleGroup.PAGES]
        if sample.variant.has_word_labels or rng.random() < 0.1
    ]
    line_samples += [sample for sample in samples[SampleGroup.PROSE] if not sample.variant.junk]
    line_samples += samples[SampleGroup.REFORMATTED]
    line_samples += (samples[SampleGroup.DOCUMENTS] + samples[SampleGroup.SNIPPETS])[::3]
    linear_model = fit_linear_model(
        build_segment_dataset(line_samples[::5], select_lexicon, None, _MAX_SEGMENT_ROWS // 6)
    )
    dataset = build_segment_dataset(line_samples, select_lexicon, linear_model, _MAX_SEGMENT_ROWS)
    line_model = fit_mlp(dataset, epochs=4, cooldown_epochs=1, weight_decay=0.3, hidden_units=32)
    empty_templates = TemplateTable(np.zeros(0, np.uint32), np.zeros(0, np.float32))
    return DetectorWeights(
        lexicon,
        empty_templates,
        linear_model,
        line_model=line_model,
        span_model=line_model,
        web_page_model=line_model,
        page_model=line_model,
        unnatural_model=line_model,
        sampling_configs=np.array(SAMPLING_CONFIGS),
    )


def _fit_span_model(
    samples: SamplesByGroup, select_lexicon: LexiconSelector, weights: DetectorWeights
) -> MLP:
    """Fit the span model on whole web pages, which are the only texts that it reads."""
    pages = [
        sample
        for sample in samples[SampleGroup.PAGES]
        if sample.variant.has_word_labels and sample.coverage == 1 and sample.chrome_label
    ]
    dataset = build_span_dataset(pages, select_lexicon, weights, _MAX_SPAN_ROWS)
    return fit_mlp(dataset, epochs=4, cooldown_epochs=1, weight_decay=1.0, hidden_units=32)
