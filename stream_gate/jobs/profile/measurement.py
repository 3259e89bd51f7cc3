"""Sampling and measurement of a corpus with the gate's pipeline.

The sample can be selected only after all sources are counted. The first pass measures the first
`sample_size` rows, in case they are the entire corpus. A second pass measures the remaining sampled
rows.
"""

from functools import partial
from typing import IO

import numpy as np

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.corpus import Corpus, RowBatch
from stream_gate.jobs.profile.measurer import DocumentMeasurer
from stream_gate.jobs.profile.sample import Sample
from stream_gate.jobs.profile.sample_builder import ExampleTextSpool, MeasuredBatch, SampleBuilder
from stream_gate.jobs.profile.sampling import SampleKeys, build_sample_keys, select_sample


def measure_sample(
    corpus: Corpus,
    measurer: DocumentMeasurer,
    sample_size: int,
    workers: int,
    key_file: IO[bytes],
    text_spool: ExampleTextSpool,
) -> Sample:
    """Measure up to `sample_size` documents of `corpus`, and populate `corpus.stats`.

    `key_file` must be empty.
    """
    measurer.warm_up()
    sample_builder = SampleBuilder(text_spool)
    for keys, measured_batch in corpus.map(
        partial(_measure_batch, measurer, sample_size), workers=workers, fingerprint=True
    ):
        key_file.write(keys.tobytes())
        if measured_batch:
            sample_builder.add_batch(keys, measured_batch)
    if not corpus.stats.document_count:
        cause = f"{corpus.name} has no document within the size limit."
        raise RefusalError("empty_corpus", cause, "Check the input.")

    selected_keys, source_count = select_sample(key_file, sample_size)
    unmeasured_keys = selected_keys[
        ~np.isin(selected_keys["row"], sample_builder.retain_rows(selected_keys["row"]))
    ]
    if len(unmeasured_keys):
        _measure_remaining_rows(corpus, measurer, unmeasured_keys, workers, sample_builder)
    return sample_builder.to_sample(
        measurer.column_names, source_count, has_duplicates=bool(measurer.policy.duplicates)
    )


def _measure_remaining_rows(
    corpus: Corpus,
    measurer: DocumentMeasurer,
    keys: SampleKeys,
    workers: int,
    sample_builder: SampleBuilder,
) -> None:
    cause = f"{corpus.name} changed while it was being profiled."
    remedy = (
        "Profile files that are not being written to. For a pipe, set --sample-size to at least "
        "its number of records."
    )
    input_changed_error = RefusalError("input_changed", cause, remedy)
    hashes = [np.empty(0, np.uint64)]
    remaining_corpus = corpus.select_rows(set(keys["row"].tolist()))
    try:
        for batch_keys, measured_batch in remaining_corpus.map(
            partial(_measure_batch, measurer, len(keys)), workers=workers
        ):
            hashes.append(batch_keys["hash"])
            if measured_batch:
                # `batch_keys` has the row numbers in `remaining_corpus`, not those in `corpus`.
                sample_builder.add_batch(keys[batch_keys["row"]], measured_batch)
    except RefusalError as error:
        raise input_changed_error from error
    if not np.array_equal(np.concatenate(hashes), keys["hash"]):
        raise input_changed_error


def _measure_batch(
    measurer: DocumentMeasurer, row_limit: int, batch: RowBatch
) -> tuple[SampleKeys, MeasuredBatch | None]:
    keys = build_sample_keys(batch)
    if batch.start >= row_limit or not batch.valid_records:
        return keys, None
    locations = (batch.rows[index].location for index in batch.records.valid_rows)
    return keys, measurer.measure(batch.valid_records, locations)
