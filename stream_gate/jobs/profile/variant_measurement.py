"""Selection and measurement of the variants that `variants.py` defines."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.jobs.profile.measurer import DocumentMeasurer
from stream_gate.jobs.profile.sample import (
    REMOVED_COLUMNS,
    SWITCH_BITS,
    SWITCHES_COLUMN,
    Sample,
    SampleMeasurements,
)
from stream_gate.jobs.profile.sample_builder import ExampleTextSpool, build_measurements
from stream_gate.jobs.profile.variants import CleaningVariants

# The limit for each group of documents that have the same rule and the same kinds of noise.
MAX_VARIANTS_PER_GROUP = 1000
_BATCH_ROWS = 128
_MASK_COUNT = 2 ** len(SWITCH_BITS)


def measure_variants(
    measurer: DocumentMeasurer,
    sample: Sample,
    actions: NDArray[np.uint8],
    text_spool: ExampleTextSpool,
) -> tuple[CleaningVariants, NDArray[np.int64]]:
    """Return the variants of `sample`, and the text offset of each row of their table.

    `actions` has each document's action under the profile's gates.
    """
    base = sample.measurements
    donors = _select_donors(base, actions)
    masks = base.columns[SWITCHES_COLUMN].astype(np.intp) * (donors == np.arange(len(donors)))
    parts, text_offsets, keys = [base], [sample.text_offsets], list[tuple[int, int]]()
    attempted_keys = set[tuple[int, int]]()
    # Switching one kind can expose another, so repeat until no mask grows.
    while rows_by_switches := _list_missing_variants(masks, attempted_keys):
        for switches, pending_rows in rows_by_switches.items():
            attempted_keys.update((row, switches) for row in pending_rows)
            for rows in np.split(pending_rows, range(_BATCH_ROWS, len(pending_rows), _BATCH_ROWS)):
                records = text_spool.read_records(sample.text_offsets[rows], measurer.fields)
                batch = measurer.measure(records, [""] * len(rows), switches)
                batch.table["text_offset"] += text_spool.append(batch.serialized_texts)
                is_scored = np.isfinite(batch.table["values"]).all(axis=1)
                table, scored_rows = batch.table[is_scored], rows[is_scored]
                part = build_measurements([table], np.arange(len(table)), measurer.column_names)
                if base.entries is not None:
                    table["entry"][["key_hash", "offset"]] = base.entries[scored_rows][
                        ["key_hash", "offset"]
                    ]
                    part = replace(part, entries=table["entry"])
                masks[scored_rows] |= part.columns[SWITCHES_COLUMN].astype(np.intp)
                parts.append(part)
                text_offsets.append(table["text_offset"])
                keys += ((row, switches) for row in scored_rows.tolist())
    variant_rows, variant_switches = np.array(keys, np.intp).reshape(-1, 2).T
    variants = CleaningVariants(
        SampleMeasurements.concatenate(parts), variant_rows, variant_switches, donors
    )
    return variants, np.concatenate(text_offsets)


def _select_donors(
    measurements: SampleMeasurements, actions: NDArray[np.uint8]
) -> NDArray[np.intp]:
    """Return each document's donor: the nearest in its group by action, then by word count.

    The sample is sorted by hash, so the first rows of a group are a uniform sample of it.
    """
    masks = measurements.columns[SWITCHES_COLUMN].astype(np.intp)
    has_boilerplate = measurements.columns[REMOVED_COLUMNS[NoiseKind.SITE_BOILERPLATE]] >= 0
    groups = (2 * measurements.rule_indices + has_boilerplate) * _MASK_COUNT + masks
    donors = np.arange(len(masks))
    for group in np.unique(groups[masks > 0]).tolist():
        (rows,) = np.nonzero(groups == group)
        variant_count = 2 ** (group % _MASK_COUNT).bit_count() - 1
        order = np.lexsort((measurements.columns["word_count"][rows], actions[rows]))
        (donor_ranks,) = np.nonzero(order < max(MAX_VARIANTS_PER_GROUP // variant_count, 1))
        nearest = np.searchsorted((donor_ranks[:-1] + donor_ranks[1:]) / 2, np.arange(len(rows)))
        donors[rows[order]] = rows[order[donor_ranks[nearest]]]
    return donors


def _list_missing_variants(
    masks: NDArray[np.intp], attempted_keys: set[tuple[int, int]]
) -> dict[int, list[int]]:
    """Return the rows to measure under each switch mask: every non-empty subset of `masks`."""
    rows_by_switches = defaultdict(list)
    for row in np.flatnonzero(masks).tolist():
        switches = mask = masks.item(row)
        while switches:
            if (row, switches) not in attempted_keys:
                rows_by_switches[switches].append(row)
            switches = (switches - 1) & mask
    return rows_by_switches
