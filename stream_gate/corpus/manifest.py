"""The manifest that `filter` and each flow step write, in one format that `audit` can verify."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.atomic_output import compute_file_digest, format_json, get_producer_metadata
from stream_gate.corpus.readers.paths import MANIFEST_NAME

Manifest = dict[str, Any]


# The keys that end a manifest, in order. Step-specific keys follow `step`.
_TRAILING_KEYS = ("counts", "issues", "removed", "outputs", "warnings")


class OutputFileStats:
    """The record count, size and digest of one output file, computed incrementally."""

    def __init__(self) -> None:
        self.record_count = self._size = 0
        self._digest = hashlib.sha256()

    def add_block(self, block: bytes, record_count: int) -> None:
        self._digest.update(block)
        self._size += len(block)
        self.record_count += record_count

    def to_dict(self) -> dict[str, Any]:
        return {
            "records": self.record_count,
            "bytes": self._size,
            "sha256": self._digest.hexdigest(),
        }


def describe_output(path: Path) -> dict[str, Any]:
    """Return the manifest entry for the file at `path`."""
    stats = OutputFileStats()
    with path.open("rb") as file:
        while block := file.read(2**20):
            stats.add_block(block, block.count(b"\n"))
    return stats.to_dict()


def write_manifest(
    staging_directory: Path,
    step: str,
    counts: Mapping[str, int],
    outputs: Iterable[str] | Mapping[str, OutputFileStats],
    **metadata: Any,
) -> Manifest:
    """Write the manifest of `step` in `staging_directory`, and return it.

    `counts` has the key `input` and one key for each category of output. `outputs` is either a
    mapping of file names to their statistics, or the names of files to read and hash.
    """
    if isinstance(outputs, Mapping):
        files = {name: stats.to_dict() for name, stats in outputs.items()}
    else:
        files = {name: describe_output(staging_directory / name) for name in outputs}
    manifest = {
        "schema_version": 1,
        "producer": get_producer_metadata(),
        "step": step,
        "warnings": [],
        **metadata,
    }
    manifest |= {"counts": dict(counts), "outputs": files}
    for key in filter(manifest.__contains__, _TRAILING_KEYS):
        manifest[key] = manifest.pop(key)
    if step == "filter":  # A manifest without `step` belongs to `filter`.
        del manifest["step"]
    (staging_directory / MANIFEST_NAME).write_text(format_json(manifest), encoding="utf-8")
    return manifest


def build_lineage(upstream_directory: Path, output_directory: Path) -> dict[str, Any]:
    """Return the manifest fields inherited from `upstream_directory`.

    They are its policy and a link to it.
    """
    return {
        "policy": read_manifest(upstream_directory)["policy"],
        "upstream": {
            "folder": os.path.relpath(upstream_directory.resolve(), output_directory.resolve()),
            "manifest": compute_file_digest(upstream_directory / MANIFEST_NAME),
        },
    }


def read_manifest(directory: Path) -> Manifest:
    """Load and validate the manifest in `directory`, or raise `RefusalError`."""
    path = directory / MANIFEST_NAME
    try:
        manifest: Manifest = json.loads(path.read_bytes())
        outputs, counts = manifest["outputs"], manifest["counts"]
        count_values = [
            counts["input"],
            *counts.values(),
            *(output["records"] for output in outputs.values()),
        ]
        if any(type(value) is not int for value in count_values) or any(
            Path(value).name != value for value in outputs
        ):
            raise ValueError("a count or a file name is malformed")
        if "policy" in manifest and not {"status", "digest"} <= manifest["policy"].keys():
            raise ValueError("its policy has no status or no digest")
    except OSError as error:
        cause = f"cannot read {path}: {error.strerror}."
        remedy = "Give the directory of a finished `filter`, or the output_root of a flow."
        raise RefusalError("manifest_not_found", cause, remedy) from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{path} is not a valid stream-gate manifest: {error!r}."
        raise RefusalError("manifest_invalid", cause, "Run its step again.") from error
    return manifest
