"""Reads the documents that an earlier step kept, with their verdicts."""

from collections.abc import Sequence
from pathlib import Path

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import QualityAction, Verdict
from stream_gate.corpus.corpus import Corpus, RowBatch
from stream_gate.corpus.manifest import read_manifest
from stream_gate.pipeline.decoding.verdict_parser import parse_verdict
from stream_gate.pipeline.records import Fields, Records

OUTPUT_NAMES = {action: f"{action}.jsonl" for action in QualityAction}
_KEPT_OUTPUTS = ("pass", "flag", "kept")


def open_kept_corpus(directory: Path, fields: Fields) -> Corpus:
    """Return the corpus of kept documents that `filter` or decontamination wrote in `directory`."""
    corpus = Corpus.from_files(
        [directory / f"{output_name}.jsonl" for output_name in _list_kept_outputs(directory)],
        fields,
    )
    # All the documents that had the custom fields may have been stopped.
    corpus.custom_fields = {}
    return corpus


def count_kept_records(directory: Path) -> int:
    counts = read_manifest(directory)["counts"]
    return sum(counts[output_name] for output_name in _list_kept_outputs(directory))


def parse_kept_records(batch: RowBatch) -> tuple[Records, list[Verdict]]:
    """Return the records and verdicts of a `batch` from `open_kept_corpus`."""
    verdicts = []
    for row, json_object in zip(batch.rows, batch.records.json_objects, strict=True):
        if not (verdict := parse_verdict(json_object)):
            cause = f"{row.location} cannot be read back with its verdict."
            remedy = "Its clean_text may make it too large. Lower too_long, and filter again."
            raise RefusalError("input_unreadable", cause, remedy)
        verdicts.append(verdict)
    # Ignore decoding errors, because adding the verdict may have made a record exceed the size
    # limit.
    records = batch.records
    records = Records.from_json_objects(records.fields, records.values, records.json_objects, {})
    return records, verdicts


def _list_kept_outputs(directory: Path) -> Sequence[str]:
    return [
        output_name
        for output_name in read_manifest(directory)["counts"]
        if output_name in _KEPT_OUTPUTS
    ]
