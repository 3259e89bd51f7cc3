"""The mutable batch that the pipeline steps operate on, and the protocol of a step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Protocol

import numpy as np

from stream_gate.cleaning.cleaner import RemovedWords
from stream_gate.core.verdict import VerdictColumns
from stream_gate.dedup.minhash import SKETCH_DTYPE
from stream_gate.pipeline.encoding import encode_records
from stream_gate.pipeline.records import Records
from stream_gate.signals.measure_functions import MeasureFunction
from stream_gate.signals.measurements import Measurements
from stream_gate.text.scan import Records as Table


class Step(Protocol):
    """A pipeline step, which modifies `batch` in place.

    A step with parameters is a class. Avoid `functools.partial`, which mypy accepts as any `Step`.
    """

    def __call__(self, batch: Batch, /) -> None: ...


class Batch:
    """Records and their intermediate pipeline state, in columnar form.

    `documents` are judged and displayed, and `values` are written to the output. Both are
    initialized from `records`. A step that changes either one replaces it, and does not modify
    `records`.
    """

    verdicts: VerdictColumns

    def __init__(self, records: Records, measure_functions: Mapping[str, MeasureFunction]) -> None:
        self.records = records
        self.documents = records.documents
        self.values = records.values
        # The 1-based rule index of each row, or 0 if no rule matches.
        self.rule_indices = np.zeros(len(records), np.intp)
        self.html_rows: Sequence[int] = ()
        # For each HTML row, the number of visible words that extraction left out.
        self.chrome_word_counts: dict[int, int] = {}
        self.removed_words: RemovedWords = {}
        # Set if the policy has a `duplicates` block and at least one row has a sketch.
        self.sketches: Table | None = None
        self._measure_functions = measure_functions
        self._measurements: Measurements | None = None

    def __len__(self) -> int:
        return len(self.records)

    @property
    def measurements(self) -> Measurements:
        """The measurements of `documents`, created on first use and shared by all later steps."""
        if self._measurements is None:
            self._measurements = Measurements(self.documents, self._measure_functions)
        return self._measurements

    def replace_texts(self, texts: list[str]) -> None:
        """Set the texts to judge, and discard any measurements of the previous texts."""
        self.documents, self._measurements = replace(self.documents, texts=texts), None

    def release_measurements(self) -> Batch:
        """Free the text scan, which is several times the size of the texts. Return `self`."""
        self._measurements = None
        return self

    def encode_records(self) -> list[bytes]:
        """Return the output records, each with its verdict."""
        return encode_records(self.values, self.records.json_objects, self.verdicts)


def concatenate_batches(records: Records, batches: Sequence[Batch]) -> Batch:
    """Concatenate the processed `batches` that `records` was split into."""
    if len(batches) == 1:
        return batches[0]
    result = Batch(records, {})
    result.verdicts = VerdictColumns.from_verdicts([])
    for batch in batches:
        result.verdicts.extend(batch.verdicts)
    result.values = list(chain.from_iterable(batch.values for batch in batches))
    texts = list(chain.from_iterable(batch.documents.texts for batch in batches))
    result.documents = replace(records.documents, texts=texts)
    if any(batch.sketches is not None for batch in batches):
        result.sketches = np.concatenate(
            [
                np.zeros(len(batch), SKETCH_DTYPE) if batch.sketches is None else batch.sketches
                for batch in batches
            ]
        )
    return result
