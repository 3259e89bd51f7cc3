"""Converts variants to kernel inputs, so that training and scoring use the same feature code."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_gate.inference.boilerplate.lexicon import KeyArrays, compute_keys
from stream_gate.inference.boilerplate.segmentation import (
    MAX_SCORED_SAMPLE,
    SamplingConfig,
    compute_coverage,
    get_segment_lengths,
    segment_document,
)
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import get_python_function
from stream_gate.text.scan import Records, Scan, scan_texts
from stream_gate.training.boilerplate.variants import Variant
from stream_gate.training.folds import get_fold

_MIN_CHROME_WORDS, _MIN_CHROME_FRACTION = 30, 0.6


@dataclass(slots=True)
class Sample:
    """The segmented text of a variant under one sampling config."""

    variant: Variant
    scan: Scan
    terms: Records
    segments: Records
    keys: KeyArrays
    coverage: float
    labels: Floats  # The boilerplate fraction of each segment.

    @property
    def fold(self) -> int:
        return get_fold(self.variant.site)

    @property
    def chrome_label(self) -> float:
        """1 if the variant has site boilerplate, 0 if it has none, and NaN if it has a little."""
        word_labels = self.variant.word_labels
        boilerplate_words = sum(word_labels)
        if boilerplate_words >= min(_MIN_CHROME_WORDS, _MIN_CHROME_FRACTION * len(word_labels)):
            return 1.0
        return np.nan if boilerplate_words else 0.0

    @property
    def lengths(self) -> Floats:
        return get_segment_lengths(self.segments)

    @property
    def segment_weights(self) -> Floats:
        return self.lengths * np.float32(self.document_weight / 8)

    @property
    def document_weight(self) -> float:
        """The weight factor for the segments.

        It decreases with length, so long pages do not dominate.
        """
        return self.variant.weight * float(np.sqrt(1500 / (500 + len(self.terms))))


def build_samples(
    variants: Sequence[Variant], sampling_configs: Sequence[SamplingConfig] = (MAX_SCORED_SAMPLE,)
) -> list[Sample]:
    """Return a sample per variant and sampling config, up to the first config with full coverage.

    Samples without words are omitted.
    """
    samples = []
    for start in range(0, len(variants), 256):
        batch = variants[start : start + 256]
        scan = scan_texts([variant.text for variant in batch])
        # The features need only the text buffer. Retaining the word arrays would use gigabytes.
        text_only_scan = scan._replace(lines=scan.lines[:0].copy(), words=scan.words[:0].copy())
        for variant, doc in zip(batch, scan.documents, strict=True):
            for sampling_config in sampling_configs:
                terms, segments = segment_document(scan, doc, sampling_config)
                coverage = get_python_function(compute_coverage)(doc, sampling_config)
                if len(terms):
                    labels = _compute_segment_labels(variant, scan, doc, terms, segments)
                    keys, segments = compute_keys(terms, segments), segments.copy()
                    samples.append(
                        Sample(variant, text_only_scan, terms, segments, keys, coverage, labels)
                    )
                if coverage == 1:
                    break
    return samples


def _compute_segment_labels(
    variant: Variant, scan: Scan, doc: Records, terms: Records, segments: Records
) -> Floats:
    # There is one label per whitespace-separated word. In a script without spaces, such a word
    # contains several terms.
    starts = scan.words[doc["first_word"] : doc["end_word"]]["start"]
    ends = scan.words[doc["first_word"] : doc["end_word"]]["end"]
    spaced_word_starts = starts[1:][starts[1:] > ends[:-1]]
    word_indices = np.searchsorted(spaced_word_starts, terms["start"], side="right")
    labels = np.take(np.array(variant.word_labels, np.float32), word_indices, mode="clip")
    return np.add.reduceat(labels, segments["first"]) / get_segment_lengths(segments)
