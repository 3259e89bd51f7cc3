"""The `train` job: loads training examples from a corpus and builds a model file."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from publicsuffixlist import PublicSuffixList
from threadpoolctl import threadpool_limits

from stream_gate.core.document import Document, parse_domain
from stream_gate.core.errors import RefusalError
from stream_gate.corpus.corpus import Corpus, RowBatch, get_custom_fields
from stream_gate.corpus.labels import GOOD, JUNK, MISSING_LABEL, format_no_labels_message, get_label
from stream_gate.inference.boilerplate.detector import Detector
from stream_gate.inference.classifiers import CLASSIFIERS_PART
from stream_gate.inference.html.block_model import HTML_PART
from stream_gate.inference.machine_text import MACHINE_TEXT_PART
from stream_gate.inference.model_file import get_model_parts, load_part, serialize_detector
from stream_gate.inference.model_parts import Arrays
from stream_gate.pipeline.records import Fields, get_nested_value
from stream_gate.pipeline.steps.html_extraction import HtmlExtractionStep
from stream_gate.policy.schema import TextFormat
from stream_gate.training.boilerplate.corpus_statistics import (
    draw_reservoir_sample,
    fit_corpus_statistics,
)
from stream_gate.training.boilerplate.fine_tuning import fine_tune_detector
from stream_gate.training.boilerplate.replay_buffer import REPLAY_BUFFER_PART
from stream_gate.training.boilerplate.trainer import train_detector
from stream_gate.training.classifier_trainer import fit_classifiers
from stream_gate.training.examples import (
    Example,
    HtmlPage,
    TrainingSets,
    build_insufficient_data_error,
)
from stream_gate.training.html.trainer import fit_html_part
from stream_gate.training.machine_text_trainer import fit_machine_text_classifiers

log = logging.getLogger(__name__)

MIN_DOCUMENT_COUNT = 20

_TARGET_BY_LABEL = {GOOD: 0.0, JUNK: 1.0}

ProgressCallback = Callable[[str], None]

DETECTOR_PART = "detector"
# The trainer of each model part except the detector. A trainer returns None if `TrainingSets` has
# no data for its part.
PART_TRAINERS: dict[str, Callable[[TrainingSets], Arrays | None]] = {
    CLASSIFIERS_PART.name: fit_classifiers,
    MACHINE_TEXT_PART.name: fit_machine_text_classifiers,
    HTML_PART.name: fit_html_part,
}


class LabelFields(NamedTuple):
    document: str = "label"
    lines: str = "line_labels"

    @property
    def required_fields(self) -> dict[str, str]:
        """The entries for `Corpus.custom_fields`, so that a misspelt label field is an error."""
        field_names = {"label": self.document, "line_labels": self.lines}
        return get_custom_fields(field_names, dict(zip(field_names, LabelFields(), strict=True)))


def load_examples(corpus: Corpus, fields: LabelFields) -> list[Example]:
    """Return a sample of `corpus` as training examples.

    Models receive only the text. The `origin` field, or else the domain, only groups examples.
    """
    label_counts = Counter[str]()
    batches = corpus.map(lambda batch: list(_parse_examples(batch, fields, label_counts)))
    sample = draw_reservoir_sample(example for examples in batches for example in examples)
    if label_counts.keys() - {MISSING_LABEL} and label_counts.keys().isdisjoint(_TARGET_BY_LABEL):
        log.warning(
            "The labels are not used: %s", format_no_labels_message(fields.document, label_counts)
        )
    return sample


def load_html_pages(paths: Sequence[str | Path]) -> list[HtmlPage]:
    """Load records that have the page markup in `html` and its main content text in `main`."""
    corpus = Corpus.from_files(paths, Fields(text="html"))
    corpus.custom_fields |= {"main": "main"}
    return [
        HtmlPage(document.text, main_text, get_registered_domain(document))
        for records in corpus.iter_records()
        for row, main_text in enumerate(records.get_column("main"))
        if isinstance(main_text, str) and (document := records.get_document(row))
    ]


def extract_main_content(
    examples: list[Example], base_detector: Detector, text_format: TextFormat
) -> list[Example]:
    """Return `examples` with the text of each HTML page replaced by its main content.

    Examples with `line_labels` are unchanged, because the labels refer to the original lines.
    """
    extractor = HtmlExtractionStep(base_detector, text_format)
    return [
        replace(example, text=extractor.extract_text(example.text))
        if extractor.is_html(example.text) and not example.line_labels
        else example
        for example in examples
    ]


def train_from_scratch(
    training_sets: TrainingSets,
    report_progress: ProgressCallback,
    base_detector: Detector,
    part_names: Collection[str] = (),
) -> bytes:
    """Train the parts in `part_names` (all if empty) and return the serialized model.

    Other parts, and parts without training data, are copied from `base_detector`.
    """
    training_sets = training_sets.select_examples(
        lambda example: not isinstance(example, Example) or _is_labelled(example)
    )
    weights = base_detector.weights
    metadata = base_detector.metadata
    parts = get_model_parts(base_detector)
    with threadpool_limits(1):  # Multithreaded sums are not deterministic.
        if not part_names or DETECTOR_PART in part_names:
            weights, metadata, parts[REPLAY_BUFFER_PART.name] = train_detector(
                training_sets, report_progress
            )
        for part_name, train_part in PART_TRAINERS.items():
            if not part_names or part_name in part_names:
                report_progress(f"Fitting the {part_name} part")
                parts[part_name] = train_part(training_sets) or parts[part_name]
    return serialize_detector(weights, metadata, parts)


def adapt_detector(
    base_detector: Detector, examples: list[Example], report_progress: ProgressCallback
) -> bytes:
    """Fit `base_detector` to the statistics and any labels of `examples`, and serialize it."""
    report_progress("Counting words and lines")
    weights, distinct_count = fit_corpus_statistics(
        base_detector.weights, (example.text for example in examples)
    )
    if distinct_count < MIN_DOCUMENT_COUNT:
        raise build_insufficient_data_error(
            "distinct documents", distinct_count, MIN_DOCUMENT_COUNT
        )
    if labelled_examples := list(filter(_is_labelled, examples)):
        report_progress("Learning from the labels")
        weights = fine_tune_detector(
            weights, load_part(base_detector, REPLAY_BUFFER_PART), labelled_examples
        )
    metadata = base_detector.derive_metadata(
        len(examples) - len(labelled_examples), len(labelled_examples)
    )
    return serialize_detector(weights, metadata, get_model_parts(base_detector))


def get_registered_domain(document: Document) -> str:
    """Return the registered domain of `document.source`, or `document.id` if it has none."""
    host = parse_domain(document.source) if document.source else None
    return (_load_public_suffixes().privatesuffix(host) or host) if host else document.id


@cache
def _load_public_suffixes() -> Any:
    return PublicSuffixList(only_icann=True)


def _is_labelled(example: Example) -> bool:
    return example.junk is not None or example.line_labels is not None


def _parse_examples(
    batch: RowBatch, fields: LabelFields, label_counts: Counter[str]
) -> Iterator[Example]:
    for index in batch.records.valid_rows:
        document, record = batch.records.documents[index], batch.records.rows[index] or {}
        text = document.text.replace("\r\n", "\n").replace("\r", "\n")
        label = get_label(record, fields.document)
        label_counts[label] += 1
        line_labels = (fields.lines and get_nested_value(record, fields.lines)) or None
        line_count = text.count("\n") + 1
        if line_labels and (
            not isinstance(line_labels, str)
            or line_labels.strip("01")
            or len(line_labels) != line_count
        ):
            cause = (
                f"{batch.rows[index].location}: {fields.lines} does not match the text's "
                f"{line_count} lines."
            )
            remedy = (
                "Give a string with one character for each line: 1 for content, 0 for boilerplate."
            )
            raise RefusalError("labels_invalid", cause, remedy)
        origin, kind = (
            value if isinstance(value := record.get(field_name), str) else None
            for field_name in ("origin", "kind")
        )
        yield Example(
            text,
            origin or get_registered_domain(document),
            _TARGET_BY_LABEL.get(label),
            line_labels,
            kind,
        )
