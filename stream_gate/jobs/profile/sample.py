"""A profile's sample, and the measurements of its documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.jobs.profile.curves import FloatArray

NO_SOURCE = "(none)"
UNKNOWN_LANGUAGE = "und"
RULE_COLUMN = "_rule"
KEEPS_PREVIOUS_COLUMN = "_keeps_previous"
# Each column has the number of words of that kind in a document, or -1 if the kind was not found.
# A kind that the policy does not remove has the count that removing it would give.
REMOVED_COLUMNS = {kind: f"_removed_{kind}" for kind in NoiseKind}
# A switch mask is a set of kinds of noise, with these bits.
SWITCH_BITS = {kind: 1 << index for index, kind in enumerate(NoiseKind)}
# The switch mask of the kinds whose setting in `cleaning.remove` affects the document.
SWITCHES_COLUMN = "_switches"


@dataclass(frozen=True)
class SampleMeasurements:
    """All inputs of a verdict, as arrays with one element per sampled document.

    `min_actions` is the least strict action, as an index into `QualityAction`, that a document gets
    under any thresholds. `entries` are the duplicate index entries, whose `offset` is the input
    position. They are stored only for a policy with a `duplicates` block.
    """

    columns: dict[str, FloatArray]
    languages: NDArray[np.str_]
    min_actions: NDArray[np.uint8]
    entries: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.min_actions)

    @property
    def rule_indices(self) -> NDArray[np.intp]:
        """The 1-based index of each document's rule, or 0 if no rule matches."""
        return self.columns.get(RULE_COLUMN, np.zeros(len(self))).astype(np.intp)

    def select_rows(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return self.from_arrays({name: array[rows] for name, array in self.to_arrays().items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        tables = [part.to_arrays() for part in parts]
        return cls.from_arrays(
            {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return every array, under its name in `sample_signals.npz`."""
        entries = {} if self.entries is None else {"_entries": self.entries}
        return {"_languages": self.languages, "_floors": self.min_actions} | entries | self.columns

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        columns = dict(arrays)
        languages, min_actions = columns.pop("_languages"), columns.pop("_floors")
        entries = columns.pop("_entries", None)
        return cls(columns, languages, min_actions, entries)


@dataclass(frozen=True)
class Sample:
    """The sampled documents, sorted by hash.

    `source_indices` indexes `sources`, which is sorted by descending document count.
    `duplicate_entries` is set under every policy, for the report.
    """

    measurements: SampleMeasurements
    ids: list[str]
    source_indices: NDArray[np.uint32]
    sources: list[str]
    text_offsets: NDArray[np.int64]
    corpus_source_count: int
    duplicate_entries: NDArray[Any]
    unscored_count: int

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def source_sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.source_indices)
