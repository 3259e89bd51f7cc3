"""Runs the detector: the line model on each segment, then three models on the document."""

from typing import NamedTuple

import numpy as np

from stream_gate.inference.boilerplate.context_features import compute_context_features
from stream_gate.inference.boilerplate.fluency_features import (
    FLUENCY_FEATURE_COUNT,
    compute_fluency_features,
)
from stream_gate.inference.boilerplate.lexicon import (
    KeyArrays,
    Lexicon,
    compute_keys,
    lookup_document_ids,
)
from stream_gate.inference.boilerplate.page_features import COLUMN as PAGE_COLUMN
from stream_gate.inference.boilerplate.page_features import (
    PAGE_FEATURE_COUNT,
    compute_page_features,
)
from stream_gate.inference.boilerplate.segment_features import compute_segment_features
from stream_gate.inference.boilerplate.segmentation import (
    SamplingConfig,
    compute_coverage,
    segment_document,
)
from stream_gate.inference.boilerplate.summary_features import (
    COLUMN,
    SUMMARY_FEATURE_COUNT,
    compute_summary_features,
)
from stream_gate.inference.hash_table import Keys
from stream_gate.inference.mlp import MLP, compute_logits, sigmoid
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, kernel
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.text.scan import BoolArray, Indices, Records, Scan

# The lexicon ids, the segment features, and each segment's boilerplate probability.
SegmentScores = tuple[KeyArrays, Floats, Floats]

_PAGE_FEATURES_OFFSET = SUMMARY_FEATURE_COUNT + FLUENCY_FEATURE_COUNT
DOCUMENT_FEATURE_COUNT = _PAGE_FEATURES_OFFSET + PAGE_FEATURE_COUNT
# A document is rescored on a larger sample only if its junk probability is within this range.
_MIN_UNCERTAIN_PROBABILITY, _MAX_UNCERTAIN_PROBABILITY = 0.15, 0.85


@pass_by_reference
class TemplateTable(NamedTuple):
    """The sorted keys of segments that recur in a user's corpus, and a logit offset for each."""

    keys: Keys
    logits: Floats


@pass_by_reference
class DetectorWeights(NamedTuple):
    """The detector's parameters. The names of the MLP fields are also tensor keys."""

    lexicon: Lexicon
    templates: TemplateTable
    linear_model: Floats
    line_model: MLP
    span_model: MLP
    # These three take the document features. They predict that the text is a web page with site
    # chrome, that it is a page without content, and that it is spam, gibberish or a data dump.
    web_page_model: MLP
    page_model: MLP
    unnatural_model: MLP
    # One `SamplingConfig` per row, by increasing size. An uncertain document is rescored with the
    # next.
    sampling_configs: Indices


@inline
def get_sampling_config(weights: DetectorWeights, index: int) -> SamplingConfig:
    return SamplingConfig(weights.sampling_configs[index, 0], weights.sampling_configs[index, 1])


@inline
def compute_junk_probability(no_content: float, unnatural: float) -> float:
    """Return the probability that at least one of the two independent events occurs."""
    return 1 - (1 - no_content) * (1 - unnatural)


@kernel
def score_documents(weights: DetectorWeights, scan: Scan, rows: Indices, table: Records) -> None:
    """Write the detector's signals for the documents at `rows` of `scan` into `table`.

    A row that was measured before cleaning changed its text keeps the signals that describe the
    original page. Only `unnatural_text` and `junk_probability` are measured again.
    """
    pending_rows, is_original = rows.copy(), np.empty(len(table), np.bool_)
    for row in rows:
        is_original[row] = np.isnan(table[row].web_page_probability)
    for pass_index in range(len(weights.sampling_configs)):
        sampling_config = get_sampling_config(weights, pass_index)
        features = np.zeros((len(pending_rows), DOCUMENT_FEATURE_COUNT), np.float32)
        template_ratios = np.empty(len(pending_rows))
        for index, row in enumerate(pending_rows):
            doc = scan.documents[row]
            terms, segments = segment_document(scan, doc, sampling_config)
            coverage = compute_coverage(doc, sampling_config)
            template_ratios[index] = compute_document_features(
                weights, scan, terms, segments, coverage, features[index]
            )
        web_page_logits = compute_logits(weights.web_page_model, features)
        page_logits = compute_logits(weights.page_model, features)
        unnatural_logits = compute_logits(weights.unnatural_model, features)
        pending_count = 0
        for index, row in enumerate(pending_rows):
            signals = table[row]
            if is_original[row]:
                signals.web_page_probability = sigmoid(web_page_logits[index])
                signals.no_content_probability = sigmoid(page_logits[index])
                page_ratio = features[index, COLUMN.boilerplate] * signals.web_page_probability
                signals.boilerplate_ratio = min(max(page_ratio, template_ratios[index]), 1.0)
            signals.unnatural_text = sigmoid(unnatural_logits[index])
            signals.junk_probability = compute_junk_probability(
                signals.no_content_probability, signals.unnatural_text
            )
            is_uncertain = (
                _MIN_UNCERTAIN_PROBABILITY < signals.junk_probability < _MAX_UNCERTAIN_PROBABILITY
            )
            # The document has no words, so the models do not apply.
            if not features[index, COLUMN.inverse_length]:
                signals.unnatural_text = signals.junk_probability = 1.0
                is_uncertain = True
            pending_rows[pending_count] = row
            pending_count += (
                is_uncertain and compute_coverage(scan.documents[row], sampling_config) < 1
            )
        pending_rows = pending_rows[:pending_count]


@kernel
def compute_document_features(
    weights: DetectorWeights,
    scan: Scan,
    terms: Records,
    segments: Records,
    coverage: float,
    row: Floats,
) -> float:
    """Fill the zero-initialized `row`. Return the fraction of words that are template lines."""
    if not len(segments):
        return 0.0
    scores = score_segments(weights, scan, terms, segments, coverage)
    write_document_features(weights, scan, terms, segments, scores, coverage, row)
    template_words = 0.0
    if len(weights.templates.keys):
        for index, is_template in enumerate(
            find_template_segments(weights.templates, terms, segments)
        ):
            word_count = segments[index].end - segments[index].first
            template_words += is_template * scores[2][index] * word_count
    return template_words / len(terms)


@callee
def write_document_features(
    weights: DetectorWeights,
    scan: Scan,
    terms: Records,
    segments: Records,
    scores: SegmentScores,
    coverage: float,
    row: Floats,
) -> None:
    """Fill the zero-initialized `row` with the summary, fluency and page features."""
    ids, segment_features, probabilities = scores
    page_row = row[_PAGE_FEATURES_OFFSET:]
    page_row[PAGE_COLUMN.word_chrome_score], page_row[PAGE_COLUMN.bigram_chrome_score] = (
        compute_summary_features(
            weights.lexicon.entries, segments, ids, segment_features, probabilities, coverage, row
        )
    )
    compute_fluency_features(weights.lexicon, scan, terms, row[SUMMARY_FEATURE_COUNT:])
    compute_page_features(segments, probabilities, coverage, page_row)


@callee
def find_template_segments(
    templates: TemplateTable, terms: Records, segments: Records
) -> BoolArray:
    """Return a mask of the `segments` that are in `templates`."""
    is_template = np.zeros(len(segments), np.bool_)
    if len(templates.keys):
        for index, key in enumerate(compute_keys(terms, segments).lines):
            is_template[index] = _find_template_logit(templates, key) > 0
    return is_template


@kernel
def score_segments(
    weights: DetectorWeights, scan: Scan, terms: Records, segments: Records, coverage: float
) -> SegmentScores:
    """Run the line model on `segments`, which are the fraction `coverage` of their document."""
    keys = compute_keys(terms, segments)
    ids = lookup_document_ids(weights.lexicon, keys)
    segment_features = compute_segment_features(
        weights.lexicon.entries, scan, terms, segments, keys, ids
    )
    context_features = compute_context_features(
        weights.linear_model, segments, segment_features, coverage
    )
    scores = compute_logits(weights.line_model, context_features)
    for index in range(len(segments)):
        template_logit = _find_template_logit(weights.templates, keys.lines[index])
        scores[index] = sigmoid(scores[index] + template_logit)
    return ids, segment_features, scores


@inline
def _find_template_logit(templates: TemplateTable, key: int) -> np.float32:
    low, high = 0, len(templates.keys)
    while low < high:
        middle = (low + high) // 2
        if templates.keys[middle] == key:
            return np.float32(templates.logits[middle])
        low, high = (middle + 1, high) if templates.keys[middle] < key else (low, middle)
    return np.float32(0)
