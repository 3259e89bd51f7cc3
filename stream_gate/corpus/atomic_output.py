"""Atomic output: an interrupted run or a full disk leaves no output that appears complete."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from secrets import token_hex
from typing import Any, BinaryIO

from stream_gate.core.digests import format_digest
from stream_gate.core.errors import RefusalError
from stream_gate.corpus.readers.paths import iter_real_paths


@contextmanager
def stage_output(
    directory: Path,
    file_names: Sequence[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> Iterator[Path]:
    """Yield a staging directory for `file_names`, and move them to `directory` on success.

    A new `directory` is created by one atomic rename. In an existing one, other files are
    preserved, and the last of `file_names` is moved last to mark the output as complete.
    """
    targets = [directory / name for name in file_names]
    check_output_paths(targets, overwrite=overwrite, inputs=inputs)
    with create_staging_directory(directory) as staging_directory:
        yield staging_directory
        for name in file_names:
            _fsync_path(staging_directory / name)
        if directory.is_dir():
            # A concurrent run may have finished since the first check.
            check_output_paths(targets, overwrite=overwrite)
            for target in reversed(targets) if len(targets) > 1 else ():
                target.unlink(missing_ok=True)  # Old and new files must never be mixed.
            for target in targets:
                (staging_directory / target.name).replace(target)
        else:
            staging_directory.rename(directory)
        _fsync_path(staging_directory.parent)


@contextmanager
def create_staging_directory(output_directory: Path, mode: int = 0o777) -> Iterator[Path]:
    """Yield a hidden temporary directory on the file system of `output_directory`."""
    parent_directory = output_directory if output_directory.is_dir() else output_directory.parent
    staging_directory = parent_directory / f".partial-{token_hex(6)}"
    staging_directory.mkdir(mode, parents=True)
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def write_text_atomically(path: Path, text: str, *, overwrite: bool = False) -> None:
    """Write `text` to `path` atomically."""
    with stage_output(path.parent, [path.name], overwrite=overwrite) as staging_directory:
        (staging_directory / path.name).write_text(text, encoding="utf-8")


def start_writeback(file: BinaryIO) -> None:
    """Start asynchronous writeback of `file`.

    This shortens the last fsync and limits page cache use.
    """
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def check_output_paths(
    targets: Sequence[Path], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> None:
    """Raise `RefusalError` if one of `targets` is an input or is unusable as a file path.

    An existing target is also an error unless `overwrite` is true.
    """
    other_path_remedy = "Choose another --out."
    input_paths = set(iter_real_paths(inputs))
    for target in targets:
        if os.path.realpath(target) in input_paths:
            raise RefusalError("output_is_input", f"{target} is an input.", other_path_remedy)
        if target.is_dir():
            raise RefusalError("output_unusable", f"{target} is a directory.", other_path_remedy)
        if non_directories := [
            parent for parent in target.parents if os.path.lexists(parent) and not parent.is_dir()
        ]:
            raise RefusalError(
                "output_unusable", f"{non_directories[0]} is not a directory.", other_path_remedy
            )
    if not overwrite and (existing_paths := list(filter(os.path.lexists, targets))):
        remedy = "Choose another --out, or replace it with --overwrite."
        raise RefusalError("output_exists", f"{existing_paths[0]} already exists.", remedy)


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return format_digest(hashlib.file_digest(file, "sha256"))


def format_json(value: Any) -> str:
    """Serialize `value` in the JSON format of all reports and manifests."""
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


@cache
def get_producer_metadata() -> dict[str, str]:
    return {"name": "stream-gate", "version": version("stream-gate")}


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
