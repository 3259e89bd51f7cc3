"""The policy blocks that pin a language pack, a model or a filter by its content hash."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from stream_gate.policy.blocks import ConfigBlock


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL")
    directory: Path = (info.context or {}).get("directory", Path.cwd())
    return directory / os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser raises for an unknown user)


# A relative path in a policy file is resolved against that file's directory.
FilePath = Annotated[Path, AfterValidator(_resolve_path)]


class LanguagePackPin(ConfigBlock):
    """The language pack that the signals were measured with.

    It is built in unless `path` is set.
    """

    id: str | None = None
    language_tag: str
    version: str | None = None
    content_hash: str | None = None
    path: FilePath | None = None


class DetectorPin(ConfigBlock):
    """The detector model to use. It is built in unless `path` is set."""

    content_hash: str | None = None
    path: FilePath | None = None


class TokenizerPin(ConfigBlock):
    """The tokenizer for `token_count`: a Hugging Face Hub model, or a tokenizer.json file."""

    name: str | None = None
    revision: str | None = None
    path: FilePath | None = None
    content_hash: str | None = None


class FilterPin(ConfigBlock):
    """The settings of a Curator filter or a registered filter. `path` is its model file."""

    path: FilePath | None = None
    options: dict[str, str] | None = None
    content_hash: str | None = None
