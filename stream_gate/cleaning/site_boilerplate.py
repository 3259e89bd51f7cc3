"""Finds the menus, footers, teasers and notices of a web page that arrives as text or Markdown."""

import numpy as np

from stream_gate.cleaning.edits import EDIT_DTYPE, Edits
from stream_gate.cleaning.markdown_links import append_link_edits
from stream_gate.cleaning.prefilters import is_paginated
from stream_gate.inference.boilerplate.detector import Detector
from stream_gate.inference.boilerplate.scoring import (
    DetectorWeights,
    compute_junk_probability,
    get_sampling_config,
)
from stream_gate.inference.boilerplate.segmentation import MAX_SCORED_WORDS, compute_coverage
from stream_gate.inference.boilerplate.spans import (
    WEB_PAGE_THRESHOLD,
    Cutoffs,
    classify_spans,
    score_spans,
)
from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.signals.measurements import Measurements
from stream_gate.text.scan import BoolArray, Indices, Records, Row, Scan, count_words
from stream_gate.text.unicode import TERMINAL

# The full text is read only if a sample of it is a web page with more than this probability.
_MIN_SAMPLE_PROBABILITY = 0.03
# A text opens with a menu if enough of its first lines are short and unpunctuated. This only saves
# the sample, so it does not apply to a text that is slow to read in full.
_MENU_LINES, _MIN_MENU_ITEMS, _MAX_MENU_ITEM_WORDS = 40, 10, 4
_MAX_MENU_PAGE_WORDS = 8000
# A page without content is not edited, so that the gates and a reviewer see all of it.
_NO_CONTENT_THRESHOLD = 0.5
# The page model stops some short pages that have content. If enough of a page is sentences that
# look like content, its `no_content_probability` is capped, so that the page is only flagged.
_MIN_SENTENCE_WORDS, _MIN_CONTENT_WORDS, _MIN_CONTENT_FRACTION = 8, 30, 0.3
_MAX_SHORT_PAGE_PROBABILITY = 0.4
# If almost nothing would remain of a page that has content with near certainty, the two models
# conflict, and the page is not edited.
_MIN_REMAINING_WORDS, _MAX_CONFLICT_PROBABILITY = 50, 0.1
# A shorter text is not a page. A page with fewer words left may be a blocked page.
_MIN_PAGE_WORDS, _SHORT_PAGE_WORDS = 20, 160


def find_site_boilerplate(detector: Detector, measurements: Measurements, rows: Indices) -> Edits:
    """Return the edits for the web pages among `rows`, and measure the signals of each page."""
    # No web page is this long, and scoring all of such a text would need too much memory.
    rows = rows[count_words(measurements.scan)[rows] <= MAX_SCORED_WORDS]
    if not len(detector.weights.templates.keys):
        measurements.measure_family("detector", _select_rows_without_menu(measurements.scan, rows))
        rows = _select_possible_pages(detector.weights, measurements.scan, rows, measurements.table)
    if not len(rows):
        return np.empty(0, EDIT_DTYPE)
    edits, is_short = _find_edits(
        detector.weights, detector.cutoffs, measurements.scan, rows, measurements.table
    )
    # The notice of a blocked page looks like boilerplate, so that gate must read the original.
    measurements.measure_family("blocked", rows[is_short])
    return edits


@kernel
def _select_rows_without_menu(scan: Scan, rows: Indices) -> Indices:
    """Return the `rows` to sample first. Most of the others are pages, which are read in full."""
    is_selected = np.ones(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc, item_count = scan.documents[row], 0
        if doc.end_word - doc.first_word <= _MAX_MENU_PAGE_WORDS and not is_paginated(scan, doc):
            for line in scan.lines[doc.first_line : doc.end_line][:_MENU_LINES]:
                if 0 < line.end_word - line.first_word <= _MAX_MENU_ITEM_WORDS:
                    item_count += not scan.words[line.end_word - 1].ending_class & TERMINAL
        is_selected[index] = item_count < _MIN_MENU_ITEMS
    return rows[is_selected]


@kernel
def _select_possible_pages(
    weights: DetectorWeights, scan: Scan, rows: Indices, table: Records
) -> Indices:
    """Return the `rows` that were not sampled, and those whose sample may be of a web page."""
    is_selected = np.empty(len(rows), np.bool_)
    first_sample = get_sampling_config(weights, 0)
    for index, row in enumerate(rows):
        is_full_text = compute_coverage(scan.documents[row], first_sample) == 1
        threshold = WEB_PAGE_THRESHOLD if is_full_text else _MIN_SAMPLE_PROBABILITY
        is_selected[index] = not table[row].web_page_probability <= threshold
        if _MIN_SAMPLE_PROBABILITY < table[row].web_page_probability <= threshold:
            table[row].boilerplate_ratio = 0  # As for any other text that is read in full.
    return rows[is_selected]


@kernel
def _find_edits(
    weights: DetectorWeights, cutoffs: Cutoffs, scan: Scan, rows: Indices, table: Records
) -> tuple[Edits, BoolArray]:
    """Return the edits for `rows`, and a mask of the pages among them that have few words left.

    The signals that were estimated from a sample are replaced in `table`.
    """
    # Deleted ranges are at least two bytes apart, and a link's two edits take four bytes.
    edits, edit_count = np.empty(len(scan.text), EDIT_DTYPE), 0
    is_short = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        spans, web_page, no_content = score_spans(weights, scan, row)
        is_page = web_page > WEB_PAGE_THRESHOLD
        if is_page and _has_content_sentences(spans):
            no_content = min(no_content, _MAX_SHORT_PAGE_PROBABILITY)
        _write_page_signals(spans, web_page, no_content, table[row])
        spans = classify_spans(scan, row, spans, cutoffs)
        word_count = remaining_count = 0
        for span in spans:
            word_count += to_signed(span.word_count)
            remaining_count += to_signed(span.word_count) * (not span.is_boilerplate)
        # A title page or a list of functions resembles a menu, but a site has no page breaks.
        if is_page and (
            is_paginated(scan, scan.documents[row])
            or _should_skip_page(word_count, remaining_count, no_content)
        ):
            continue
        edit_count = _append_deletions(spans, edits, edit_count)
        if is_page:
            is_short[index] = remaining_count < _SHORT_PAGE_WORDS
            edit_count = append_link_edits(scan, row, edits, edit_count)
    return edits[:edit_count].copy(), is_short


@inline
def _has_content_sentences(spans: Records) -> bool:
    word_count = content_count = 0
    for span in spans:
        is_content = span.word_count >= _MIN_SENTENCE_WORDS and span.probability < 0.5
        word_count += to_signed(span.word_count)
        content_count += to_signed(span.word_count) * is_content
    return content_count >= max(_MIN_CONTENT_WORDS, _MIN_CONTENT_FRACTION * word_count)


@inline
def _should_skip_page(word_count: int, remaining_count: int, no_content: float) -> bool:
    is_nearly_all_removed = remaining_count < min(_MIN_REMAINING_WORDS, word_count / 2)
    has_conflict = is_nearly_all_removed and no_content < _MAX_CONFLICT_PROBABILITY
    return has_conflict or no_content > _NO_CONTENT_THRESHOLD or word_count < _MIN_PAGE_WORDS


@inline
def _append_deletions(spans: Records, edits: Edits, edit_count: int) -> int:
    """Append one edit per run of boilerplate `spans`, and return the new `edit_count`."""
    is_in_run = False
    for span in spans:
        if span.is_boilerplate:
            if not is_in_run:
                edits[edit_count].start, edits[edit_count].replacement = span.start, 0
                edit_count += 1
            edits[edit_count - 1].end = span.end
        is_in_run = span.is_boilerplate
    return edit_count


@callee
def _write_page_signals(spans: Records, web_page: float, no_content: float, signals: Row) -> None:
    word_count = boilerplate_count = 0.0
    for span in spans:
        word_count += span.word_count
        boilerplate_count += span.word_count * span.probability
    signals.boilerplate_ratio = boilerplate_count / max(word_count, 1.0)
    signals.web_page_probability, signals.no_content_probability = web_page, no_content
    unnatural = 0.0 if np.isnan(signals.unnatural_text) else signals.unnatural_text
    signals.junk_probability = compute_junk_probability(no_content, unnatural)
