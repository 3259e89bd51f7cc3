"""The sample's measurements under any `cleaning.remove`. `model.js` selects the same rows.

A variant is a document that was measured again with some kinds of noise switched on or off. If too
many documents have the same kinds, only some are measured again. Each of the others is imputed from
a similar document, its donor.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.jobs.profile.sample import SWITCH_BITS, SampleMeasurements

_VARIANT_ARRAY_NAMES = "_variant_rows", "_variant_switches", "_donors"


def get_switch_mask(kinds: Collection[NoiseKind]) -> int:
    return sum(SWITCH_BITS[kind] for kind in kinds)


@dataclass(frozen=True)
class CleaningVariants:
    """`table` has one row for each sampled document, followed by one for each variant.

    `rows` and `switches` have each variant's document and switch mask. `donors` has, for each
    document, the document whose variants it uses, which is itself unless it is imputed.
    """

    table: SampleMeasurements
    rows: NDArray[np.intp]
    switches: NDArray[np.intp]
    donors: NDArray[np.intp]

    def select_measurements(self, switch_mask: int) -> tuple[SampleMeasurements, int]:
        """Return the measurements under `switch_mask`, and the number of imputed documents."""
        sample_rows = np.arange(len(self.donors))
        document_masks = np.zeros_like(sample_rows)
        np.bitwise_or.at(document_masks, self.rows, self.switches)
        (variants,) = np.nonzero(self.switches == document_masks[self.rows] & switch_mask)
        table_rows = sample_rows.copy()
        table_rows[self.rows[variants]] = len(sample_rows) + variants
        is_imputed = (self.donors != sample_rows) & (table_rows != sample_rows)[self.donors]
        measurements = self.table.select_rows(
            np.where(is_imputed, table_rows[self.donors], table_rows)
        )
        if measurements.entries is not None and self.table.entries is not None:
            # An imputed document keeps its sketch, or it would be a duplicate of its donor.
            measurements.entries[:] = self.table.entries[table_rows]
        return measurements, int(is_imputed.sum())

    def save(self, path: Path) -> None:
        arrays = zip(_VARIANT_ARRAY_NAMES, (self.rows, self.switches, self.donors), strict=True)
        np.savez(path, allow_pickle=False, **self.table.to_arrays(), **dict(arrays))

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        # A profile from an earlier release has no variants.
        rows = np.arange(len(arrays["_floors"]))
        variant_arrays = list(
            map(arrays.pop, _VARIANT_ARRAY_NAMES, (rows[:0], rows[:0], rows), strict=True)
        )
        return cls(SampleMeasurements.from_arrays(arrays), *variant_arrays)
