"""Conversion of any supported input to one JSON Lines file in which every document has an id.

A generated id is stored under `stream_gate`, not in the id field, so the input and the ingested
file have the same fingerprint.
"""

import json
from array import array
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stream_gate.corpus.atomic_output import compute_file_digest, stage_output
from stream_gate.corpus.corpus import Corpus, RowBatch
from stream_gate.corpus.fingerprint import hash_name
from stream_gate.corpus.manifest import Manifest, describe_output, read_manifest, write_manifest
from stream_gate.corpus.readers import Row
from stream_gate.corpus.readers.paths import MANIFEST_NAME
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.json_parser import JsonObject
from stream_gate.pipeline.encoding import splice_verdict, to_json
from stream_gate.pipeline.records import Fields
from stream_gate.sensitive.redaction import mask_labels
from stream_gate.sensitive.scanner import ScannerConfig

DOCUMENTS_FILE_NAME, UNUSABLE_FILE_NAME = "documents.jsonl", "unusable.jsonl"
OUTPUT_FILE_NAMES = (DOCUMENTS_FILE_NAME, UNUSABLE_FILE_NAME, MANIFEST_NAME)
_MAX_EXAMPLES = 10


class _ConvertedBatch(NamedTuple):
    document_lines: bytes
    unusable_lines: bytes
    id_hashes: list[int]
    generated_id_count: int


def ingest_corpus(
    corpus: Corpus, output_directory: Path, *, workers: int = 1, overwrite: bool = False
) -> Manifest:
    """Write the documents and the unusable records of `corpus` to `output_directory`."""
    id_hashes, generated_id_count = array("Q"), 0
    with stage_output(
        output_directory, OUTPUT_FILE_NAMES, overwrite=overwrite, inputs=corpus.files
    ) as staging_directory:
        origin = _describe_origin(corpus)
        with (
            (staging_directory / DOCUMENTS_FILE_NAME).open("wb") as documents_file,
            (staging_directory / UNUSABLE_FILE_NAME).open("wb") as unusable_file,
        ):
            for batch in corpus.map(_convert_batch, workers=workers, fingerprint=True):
                documents_file.write(batch.document_lines)
                unusable_file.write(batch.unusable_lines)
                id_hashes.extend(batch.id_hashes)
                generated_id_count += batch.generated_id_count
        stats = corpus.stats
        repeated_ids = _find_repeated_ids(
            Corpus.from_files([staging_directory / DOCUMENTS_FILE_NAME], corpus.fields), id_hashes
        )
        warnings = []
        if repeated_ids["ids"]:
            message = (
                f"{repeated_ids['ids']:,} ids are repeated, such as "
                f"{repeated_ids['examples'][0]!r}."
            )
            warnings.append({"code": "repeated_ids", "message": f"{message} All are kept."})
        if stats.unusable_counts:
            message = (
                f"{stats.unusable_counts.total():,} records have no usable document. See "
                f"{output_directory / UNUSABLE_FILE_NAME}."
            )
            warnings.append({"code": "unusable_records", "message": message})
        counts = {"documents": stats.document_count, "unusable": stats.unusable_counts.total()}
        return write_manifest(
            staging_directory,
            "ingest",
            {"input": stats.record_count, **counts},
            (DOCUMENTS_FILE_NAME, UNUSABLE_FILE_NAME),
            origin=origin,
            input=stats.to_dict(),
            minted_ids=generated_id_count,
            repeated_ids=repeated_ids,
            warnings=warnings,
        )


def is_up_to_date(corpus: Corpus, output_directory: Path) -> bool:
    """Return whether `output_directory` has unmodified ingest output for `corpus`."""
    if not all((output_directory / file_name).is_file() for file_name in OUTPUT_FILE_NAMES):
        return False
    manifest = read_manifest(output_directory)
    # Manifests from older versions have fewer fields.
    if origin := manifest.get("origin"):
        origin["fields"] = asdict(Fields(**origin["fields"]))
    return origin == _describe_origin(corpus) and all(
        describe_output(output_directory / file_name) == expected
        for file_name, expected in manifest["outputs"].items()
    )


def _describe_origin(corpus: Corpus) -> dict[str, Any]:
    digest_by_path = {str(path.resolve()): compute_file_digest(path) for path in corpus.files}
    return {"files": digest_by_path, "fields": asdict(corpus.fields)}


def _convert_batch(batch: RowBatch) -> _ConvertedBatch:
    document_lines, unusable_lines, id_hashes, generated_id_count = [], [], [], 0
    records = batch.records
    if records.errors or any(row.key for row in batch.rows):
        records = decode_records(
            list(map(_add_file_name, batch.rows, records.json_objects, strict=True)), records.fields
        )
    for index, (row, doc_id) in enumerate(zip(batch.rows, records.documents.ids, strict=True)):
        value, members = records.values[index], records.json_objects[index]
        if issue := records.errors.get(index):
            metadata = {"doc_id": doc_id, "place": row.location, "issues": [issue.to_dict()]}
            unusable_lines.append(splice_verdict(value, members, to_json(metadata)))
            continue
        id_hashes.append(hash_name(doc_id))
        if records.documents.declared_ids[index] is None:
            generated_id_count += 1
            document_lines.append(splice_verdict(value, members, to_json({"doc_id": doc_id})))
        else:
            document_lines.append(value.strip())
    return _ConvertedBatch(
        b"\n".join([*document_lines, b""]),
        b"\n".join([*unusable_lines, b""]),
        id_hashes,
        generated_id_count,
    )


def _add_file_name(row: Row, members: JsonObject | None) -> bytes:
    """Return `row` with a `file` field if it is a text file, whose name is only in `row.key`."""
    if not (row.key and members):
        return row.raw
    record_json = json.dumps({"file": row.origin, **members}, ensure_ascii=False)
    return record_json.encode(errors="backslashreplace")


def _find_repeated_ids(ingested_corpus: Corpus, id_hashes: array[int]) -> dict[str, Any]:
    """Count the repeated `id_hashes`, and read example ids from `ingested_corpus` by row."""
    _, first_rows, counts = np.unique(np.asarray(id_hashes), return_index=True, return_counts=True)
    example_rows = set(np.sort(first_rows[counts > 1])[:_MAX_EXAMPLES].tolist())
    batches = ingested_corpus.select_rows(example_rows).iter_records() if example_rows else ()
    example_ids = [doc_id for records in batches for doc_id in records.documents.ids]
    return {
        "ids": int((counts > 1).sum()),
        "records": int(counts[counts > 1].sum()),
        "examples": mask_labels(ScannerConfig().get_scanner(), example_ids),
    }
