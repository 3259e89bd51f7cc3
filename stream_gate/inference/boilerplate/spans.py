"""Splits a document into content spans and site boilerplate spans, from its full text."""

from typing import NamedTuple

import numpy as np

from stream_gate.inference.boilerplate.context_features import saturate_count
from stream_gate.inference.boilerplate.protected_lines import find_protected_lines
from stream_gate.inference.boilerplate.scoring import (
    DOCUMENT_FEATURE_COUNT,
    DetectorWeights,
    find_template_segments,
    score_segments,
    write_document_features,
)
from stream_gate.inference.boilerplate.segmentation import FULL_TEXT_SAMPLE, segment_document
from stream_gate.inference.boilerplate.span_features import (
    COLUMN,
    compute_span_features,
    find_span_boundaries,
)
from stream_gate.inference.mlp import compute_logits, sigmoid
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, kernel
from stream_gate.text.scan import Records, Row, Scan

# `start` and `end` are byte offsets into `Scan.text`.
SPAN_DTYPE = np.dtype(
    [
        *((name, np.uint32) for name in ("start", "end", "word_count")),
        ("probability", np.float32),
        ("is_boilerplate", np.bool_),
    ],
    align=True,
)
# Site boilerplate is removed only from a text that is a web page with more than this probability.
WEB_PAGE_THRESHOLD = 0.5
_MIN_SENTENCE_WORDS = 10
# On a page with this many words of content, half of the sentence margin applies.
_HALF_MARGIN_WORDS = 500
_MAX_CUTOFF = 0.97


class Cutoffs(NamedTuple):
    """A span is boilerplate if its probability is above `base`.

    A sentence may contain a fact, so its cutoff is higher by up to `sentence_margin`. The less
    content its page has, the more of that margin applies.
    """

    base: float
    sentence_margin: float


class Span(NamedTuple):
    """A substring of a document, and its boilerplate classification.

    `boilerplate` can be False for a heading, code or a table even if `probability` is high.
    """

    text: str
    boilerplate: bool
    probability: float


@kernel
def score_spans(weights: DetectorWeights, scan: Scan, row: int) -> tuple[Records, float, float]:
    """Return the spans of the document at `row`, with their boilerplate probabilities.

    Also return its `web_page_probability` and its `no_content_probability`.
    """
    doc = scan.documents[row]
    terms, segments = segment_document(scan, doc, FULL_TEXT_SAMPLE)
    boundaries = find_span_boundaries(segments)
    spans = np.zeros(max(len(boundaries) - 1, 1), SPAN_DTYPE)
    spans[0].start, spans[-1].end = doc.start, doc.end
    if not len(segments):
        return spans, 0.0, 1.0
    scores = ids, segment_features, probabilities = score_segments(
        weights, scan, terms, segments, 1.0
    )
    document_features = np.zeros((1, DOCUMENT_FEATURE_COUNT), np.float32)
    write_document_features(weights, scan, terms, segments, scores, 1.0, document_features[0])
    web_page = float(sigmoid(compute_logits(weights.web_page_model, document_features)[0]))
    no_content = float(sigmoid(compute_logits(weights.page_model, document_features)[0]))
    features = compute_span_features(
        weights.lexicon.entries, scan, terms, segments, ids.words, segment_features, probabilities
    )
    logits: Floats = compute_logits(weights.span_model, features)
    is_template = find_template_segments(weights.templates, terms, segments)
    lines = scan.lines[doc.first_line : doc.end_line]
    line_index = 0
    for index in range(len(spans)):
        span, segment = spans[index], segments[boundaries[index]]
        span.word_count = segments[boundaries[index + 1] - 1].end - segment.first
        span.probability = sigmoid(logits[index]) * (web_page > WEB_PAGE_THRESHOLD)
        # A line that recurs in the user's corpus is boilerplate in any kind of document.
        if is_template[boundaries[index]]:
            span.probability = max(span.probability, features[index, COLUMN.probability])
        if index:
            span.start = terms[segment.first].start
            # A block starts with its line, to include its indentation and Markdown syntax.
            if segment.first == segment.block_first:
                line_index = _advance_to_offset(lines, line_index, span)
                span.start = lines[line_index].start
            spans[index - 1].end = span.start
    return spans, web_page, no_content


@kernel
def classify_spans(scan: Scan, row: int, spans: Records, cutoffs: Cutoffs) -> Records:
    """Return `spans` with `is_boilerplate` set.

    A span is split where it contains protected lines, which are never boilerplate.
    """
    content_words = 0.0
    for span in spans:
        content_words += span.word_count * (1 - span.probability)
    margin = cutoffs.sentence_margin * (1 - saturate_count(content_words, _HALF_MARGIN_WORDS))
    sentence_cutoff = max(min(cutoffs.base + margin, _MAX_CUTOFF), cutoffs.base)
    doc = scan.documents[row]
    lines = scan.lines[doc.first_line : doc.end_line]
    is_line_kept, line_index = np.zeros(len(lines), np.bool_), 0
    for span in spans:
        cutoff = sentence_cutoff if span.word_count >= _MIN_SENTENCE_WORDS else cutoffs.base
        span.is_boilerplate = span.probability > cutoff
        line_index = _advance_to_offset(lines, line_index, span)
        for index in range(line_index, len(lines)):
            if lines[index].start >= span.end:
                break
            is_line_kept[index] |= not span.is_boilerplate
    is_protected = find_protected_lines(scan, lines, is_line_kept)
    result, count, line_index = np.empty(len(spans) + len(lines), SPAN_DTYPE), 0, 0
    for span in spans:
        line_index = _advance_to_offset(lines, line_index, span)
        result[count], is_candidate = span, span.is_boilerplate
        result[count].is_boilerplate = is_candidate and not is_protected[line_index]
        count += 1
        for index in range(line_index + 1, len(lines) if is_candidate else 0):
            if lines[index].start >= span.end:
                break
            if is_protected[index] == result[count - 1].is_boilerplate:
                result[count] = span
                result[count].start = result[count - 1].end = lines[index].start
                result[count].word_count, result[count].is_boilerplate = 0, not is_protected[index]
                count += 1
    return result[:count]


@callee
def _advance_to_offset(lines: Records, line_index: int, span: Row) -> int:
    """Return the index of the line that contains the start of `span`, from `line_index` on."""
    while lines[line_index].end < span.start:
        line_index += 1
    return line_index
