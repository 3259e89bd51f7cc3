"""The scan of a batch of documents, and the signals measured on it so far."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_gate.core.document import DocumentColumns
from stream_gate.signals.measure_functions import MeasureFunction, create_signal_table
from stream_gate.signals.registry import SIGNALS
from stream_gate.text.language import identify_languages
from stream_gate.text.scan import Indices, get_document_text, scan_texts
from stream_gate.text.unicode import UNSTORABLE

Column = NDArray[Any]


class SignalColumns(dict[str, Column]):
    """The columns that checks read, by name: signals, `language`, `url`, `source` and `unstorable`.

    An unmeasured signal is NaN, and an unmeasured language is None.
    """


class Measurements(SignalColumns):
    """Lazily measured signal columns. Each family is measured at most once per document."""

    def __init__(
        self, documents: DocumentColumns, measure_functions: Mapping[str, MeasureFunction]
    ) -> None:
        self.documents = documents
        self.scan = scan_texts(documents.texts)
        self.table = create_signal_table(len(documents))
        self["language"] = np.empty(len(documents), object)
        # Intermediate results shared between checks.
        self.check_cache: dict[object, Any] = {}
        self._measure_functions = measure_functions
        self._measured_rows: dict[str, Indices] = {}

    def __missing__(self, name: str) -> Column:
        column: Column
        if name == "unstorable":
            column = self.scan.documents["classes"] & UNSTORABLE != 0
        elif name in ("url", "source"):
            documents = self.documents
            column = np.array(documents.urls if name == "url" else documents.sources, object)
        else:
            column = self.table[name] if name in SIGNALS else np.full(len(self.table), np.nan)
        self[name] = column
        return column

    def replace_documents(self, documents: DocumentColumns) -> None:
        """Scan `documents` in place of the current ones. Values already measured are retained."""
        del self.scan  # Free it first, to limit the peak memory.
        self.documents, self.scan = documents, scan_texts(documents.texts)
        self.pop("unstorable", None)

    def invalidate_family(self, family: str, rows: Indices) -> None:
        """Mark `family` as not measured on `rows`, so that `measure_family` measures it again."""
        if family in self._measured_rows:
            self._measured_rows[family] = self._exclude_rows(self._measured_rows[family], rows)

    def measure_family(self, family: str, rows: Indices) -> None:
        """Measure `family` on those of `rows` for which it has not been measured yet."""
        if (measured_rows := self._measured_rows.get(family)) is None:
            self._measured_rows[family] = rows
        else:
            rows = self._exclude_rows(rows, measured_rows)
            self._measured_rows[family] = np.concatenate((measured_rows, rows))
        if not len(rows):
            return
        if family == "language":
            result = identify_languages(self.scan, rows, self.documents)
            self["language"][rows], self["language_confidence"][rows] = result
        else:
            self._measure_functions[family](self.scan, rows, self.table)

    def _exclude_rows(self, rows: Indices, excluded_rows: Indices) -> Indices:
        is_excluded = np.zeros(len(self.table), bool)
        is_excluded[excluded_rows] = True
        return rows[~is_excluded[rows]]

    def measure_signals(self, signals: Iterable[str], rows: Indices) -> None:
        for family in {SIGNALS[name].family for name in signals}:
            self.measure_family(family, rows)

    def measure_filter(self, signal: str, scorer: Callable[[str], float], rows: Indices) -> None:
        """Measure the filter `signal` on `rows` with `scorer`. Its column is not in `table`."""
        self[signal][rows] = [scorer(get_document_text(self.scan, row)) for row in rows.tolist()]
