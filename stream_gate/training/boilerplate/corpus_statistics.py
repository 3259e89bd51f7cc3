"""Adapts a detector to an unlabelled corpus: updates word IDF, and finds recurring lines."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from stream_gate.inference.boilerplate.lexicon import Lexicon, compute_keys, lookup_ids
from stream_gate.inference.boilerplate.scoring import DetectorWeights, TemplateTable, score_segments
from stream_gate.inference.boilerplate.segmentation import (
    MAX_SCORED_SAMPLE,
    get_segment_lengths,
    segment_document,
)
from stream_gate.inference.hash_table import Keys
from stream_gate.text.line_roles import CODE, FENCED, HEADING, TABLE_ROW
from stream_gate.text.scan import scan_texts
from stream_gate.training.boilerplate.vocabulary import (
    compute_spread,
    count_document_frequencies,
    get_unique_keys,
)

MAX_SAMPLE_DOCUMENTS = 20_000

_MIN_DOCUMENT_COUNT = 3
_MIN_DOCUMENT_FRACTION = 0.001
_MAX_TEMPLATE_LOGIT = 12.0
# Lines with these roles, such as `return None` and `## Examples`, also recur in content.
_NON_TEMPLATE_ROLES = FENCED | CODE | TABLE_ROW | HEADING
# A document is a duplicate if earlier documents contain this fraction of its content.
_DUPLICATE_THRESHOLD = 0.8
# The interpolation weight of the corpus IDF approaches 0.5. It is 0.25 at this document count.
_IDF_SMOOTHING_DOCUMENTS = 500


def draw_reservoir_sample[Item](items: Iterable[Item]) -> list[Item]:
    """Return a uniform sample of at most `MAX_SAMPLE_DOCUMENTS` of `items`."""
    rng, iterator = random.Random(0), iter(items)
    reservoir = list(islice(iterator, MAX_SAMPLE_DOCUMENTS))
    for item_count, item in enumerate(iterator, MAX_SAMPLE_DOCUMENTS + 1):
        if (index := rng.randrange(item_count)) < MAX_SAMPLE_DOCUMENTS:
            reservoir[index] = item
    return reservoir


def fit_corpus_statistics(
    weights: DetectorWeights, texts: Iterable[str]
) -> tuple[DetectorWeights, int]:
    """Return `weights` adapted to `texts`, and the number of distinct documents in `texts`."""
    documents = list(_iter_distinct_documents(weights, texts))
    if len(documents) < _MIN_DOCUMENT_COUNT:
        return weights, len(documents)
    word_keys, line_keys = zip(*documents, strict=True)
    lexicon = _interpolate_idf(weights.lexicon, word_keys)
    templates = _add_recurring_lines(weights.templates, line_keys)
    return weights._replace(lexicon=lexicon, templates=templates), len(documents)


def _iter_distinct_documents(
    weights: DetectorWeights, texts: Iterable[str]
) -> Iterator[tuple[Keys, Keys]]:
    """Yield the unique word keys and line keys of each document.

    Duplicates are skipped, so that the lines of a syndicated article do not count as recurring.
    """
    seen_line_keys: set[int] = set()
    for text in texts:
        scan = scan_texts([text])
        terms, segments = segment_document(scan, scan.documents[0], MAX_SCORED_SAMPLE)
        keys = compute_keys(terms, segments)
        content_word_counts = get_segment_lengths(segments) * (
            1 - score_segments(weights, scan, terms, segments, 1.0)[2]
        )
        line_keys = keys.lines.tolist()
        if (
            content_word_counts[[line_key in seen_line_keys for line_key in line_keys]].sum()
            < _DUPLICATE_THRESHOLD * content_word_counts.sum()
        ):
            seen_line_keys.update(line_keys)
            yield (
                get_unique_keys(keys.words),
                get_unique_keys(keys.lines[segments["roles"] & _NON_TEMPLATE_ROLES == 0]),
            )


def _interpolate_idf(lexicon: Lexicon, documents: tuple[Keys, ...]) -> Lexicon:
    keys, document_counts = count_document_frequencies(documents)
    ids, spread = lookup_ids(lexicon, keys), compute_spread(document_counts, len(documents))
    interpolation_weight = 0.5 * len(documents) / (len(documents) + _IDF_SMOOTHING_DOCUMENTS)
    entries = lexicon.entries.copy()
    should_update = (document_counts >= _MIN_DOCUMENT_COUNT) & (ids != 0)
    entries["spread"][ids[should_update]] += interpolation_weight * (
        spread[should_update] - entries["spread"][ids[should_update]]
    )
    return lexicon._replace(entries=entries)


def _add_recurring_lines(templates: TemplateTable, documents: tuple[Keys, ...]) -> TemplateTable:
    keys, document_counts = count_document_frequencies(documents)
    is_recurring = document_counts >= max(
        _MIN_DOCUMENT_COUNT, _MIN_DOCUMENT_FRACTION * len(documents)
    )
    template_logits = np.minimum(3.0 * np.log(document_counts[is_recurring]), _MAX_TEMPLATE_LOGIT)
    merged_keys, first_indices = np.unique(
        np.concatenate([keys[is_recurring], templates.keys]), return_index=True
    )
    return TemplateTable(
        merged_keys,
        np.concatenate([template_logits, templates.logits])[first_indices].astype(np.float32),
    )
