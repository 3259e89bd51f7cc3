"""The cleaning steps: a text is judged without its noise, and the verdict carries that text."""

from collections.abc import Sequence

import numpy as np

from stream_gate.cleaning.cleaner import clean_documents
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.inference.boilerplate.detector import Detector
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.decoding.elements import find_page_header_lines
from stream_gate.policy.rulesets import RuleSet
from stream_gate.text.scan import Indices


def get_removed_kinds(ruleset: RuleSet, detector: Detector) -> set[NoiseKind]:
    """Return the kinds of noise that cleaning removes under `ruleset`.

    A model from before format 3 treats every text as a web page, so it would remove content.
    """
    excluded_kinds = set() if detector.detects_web_pages else {NoiseKind.SITE_BOILERPLATE}
    return set(ruleset.cleaning.remove) - excluded_kinds


class CleaningStep:
    """Replaces each text with its cleaned form, as the document's rule configures."""

    def __init__(self, detector: Detector, rulesets: Sequence[RuleSet]) -> None:
        self._detector = detector
        kinds_by_rule = [get_removed_kinds(ruleset, detector) for ruleset in rulesets]
        # For each kind that any rule removes, whether each rule removes it.
        self._is_enabled = {
            kind: np.array([kind in kinds for kinds in kinds_by_rule])
            for kind in set().union(*kinds_by_rule)
        }

    def __call__(self, batch: Batch) -> None:
        if not self._is_enabled:
            return
        rows = np.array(batch.records.valid_rows, np.intp)
        rule_indices = batch.rule_indices[rows]
        rows_by_kind = {kind: rows[mask[rule_indices]] for kind, mask in self._is_enabled.items()}
        # Extraction has already removed the site boilerplate of an HTML page.
        kind, html_rows = NoiseKind.SITE_BOILERPLATE, []
        if batch.html_rows and kind in rows_by_kind:
            html_rows = np.intersect1d(rows_by_kind[kind], batch.html_rows).tolist()
            rows_by_kind[kind] = np.setdiff1d(rows_by_kind[kind], batch.html_rows)
        measurements = batch.measurements
        header_lines = _get_header_lines(batch, rows_by_kind.get(NoiseKind.PAGE_HEADERS, rows[:0]))
        batch.removed_words = clean_documents(
            self._detector, measurements, rows_by_kind, header_lines=header_lines
        )
        batch.documents = measurements.documents
        for row in html_rows:
            if word_count := batch.chrome_word_counts[row]:
                other_kinds = batch.removed_words.get(row, {})
                batch.removed_words[row] = {kind.value: word_count} | other_kinds


def _get_header_lines(batch: Batch, rows: Indices) -> dict[int, list[int]]:
    """Return the lines that the parser labelled as page headers, for each of `rows` with any."""
    if not batch.records.fields.record_format.has_elements:
        return {}
    return {
        row: lines
        for row in set(rows.tolist()).difference(batch.html_rows)
        if (lines := find_page_header_lines(batch.records.json_objects[row] or {}))
    }


def add_cleaned_text(batch: Batch) -> None:
    """Store each cleaned text in its verdict, and explain a word count that cleaning reduced."""
    verdicts = batch.verdicts
    for row, removed_words in batch.removed_words.items():
        verdicts.clean_text[row], verdicts.removed[row] = batch.documents.texts[row], removed_words
        if verdicts.issues[row] and any(removed_words.values()):
            verdicts.issues[row] = tuple(
                issue._replace(message=f"{issue.message} {_describe_removal(removed_words)}")
                if (issue.signal == "word_count" and issue.min is not None)
                or not batch.documents.texts[row]
                else issue
                for issue in verdicts.issues[row]
            )


def add_missing_cleaned_text(batch: Batch) -> None:
    """Store the cleaned text in the manual verdicts of documents that were quarantined unscored."""
    verdicts = batch.verdicts
    for row, removed_words in batch.removed_words.items():
        if verdicts.word_count[row] is None:
            verdicts.clean_text[row] = batch.documents.texts[row]
            verdicts.removed[row] = removed_words


def _describe_removal(removed_words: dict[str, int]) -> str:
    counts = (f"{count:,} of {kind}" for kind, count in removed_words.items() if count)
    return f"That excludes the words that cleaning removed: {', '.join(counts)}."
