"""Language packs: directories of word lists, character sets and patterns, in Nemotron's format."""

import hashlib
import tomllib
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from weakref import WeakKeyDictionary

import regex
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stream_gate.core.digests import compute_sha256
from stream_gate.core.errors import RefusalError
from stream_gate.signals.pattern_compiler import compile_patterns
from stream_gate.signals.registry import SIGNALS
from stream_gate.text.language_tags import parse_primary_language
from stream_gate.text.unicode import MAX_PACKED_CHARS

BUILTIN_PACKS_DIRECTORY = Path(__file__).parents[1] / "langpacks"
MAX_LIST_BYTES = 4 * 2**20


_SOURCE_BY_CAPABILITY = {
    "script_ratio": "charset",
    "stopword_ratio": "stopwords",
    "stopword_ratio_folded": "stopwords",
    "boilerplate_hits": "boilerplate",
}

_NonEmptyStr = Annotated[str, Field(min_length=1)]


class _PackMetadata(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    pack_id: _NonEmptyStr
    language_tag: _NonEmptyStr
    version: _NonEmptyStr
    format: Literal[1] = Field(alias="schema")


class _Source(BaseModel):
    file: _NonEmptyStr
    origin: _NonEmptyStr
    license: _NonEmptyStr


class _Orthography(BaseModel):
    sentence_terminators: tuple[_NonEmptyStr, ...] = (".", "!", "?")


class _Capabilities(BaseModel):
    supports: frozenset[str]


class _Manifest(BaseModel):
    """The schema of pack.toml. Nested tables allow extra keys, which describe the lists."""

    model_config = ConfigDict(extra="forbid")

    pack: _PackMetadata
    sources: dict[Literal["stopwords", "charset", "boilerplate"], _Source] = {}
    orthography: _Orthography = _Orthography()
    fold_map: dict[str, str] = {}
    capabilities: _Capabilities
    notes: dict[str, object] = {}  # Free-form documentation, not used for scoring.


@dataclass(frozen=True, eq=False)
class LanguagePack:
    pack_id: str
    language_tag: str
    version: str
    content_hash: str
    path: Path
    supports: frozenset[str]
    stopwords: tuple[str, ...]
    charset: frozenset[str]
    patterns: tuple[regex.Pattern[str], ...]
    sentence_terminators: tuple[str, ...]
    fold_map: dict[str, str]


def cache_per_pack[Tables](
    build_tables: Callable[[LanguagePack], Tables],
) -> Callable[[LanguagePack], Tables]:
    """Cache the result of `build_tables` for each pack, until the pack is garbage collected."""
    results = WeakKeyDictionary[LanguagePack, Tables]()

    def get_tables(pack: LanguagePack) -> Tables:
        if pack not in results:
            results[pack] = build_tables(pack)
        return results[pack]

    return get_tables


def find_pack(tag: str, directory: Path | None = None) -> LanguagePack:
    """Load the pack for `tag` from `directory`, which is a pack or a directory of packs.

    The default is the directory of built-in packs.
    """
    root = directory or BUILTIN_PACKS_DIRECTORY
    pack_directories = {path.parent.name.lower(): path.parent for path in root.glob("*/pack.toml")}
    pack_directory = pack_directories.get(tag.lower().replace("_", "-")) or pack_directories.get(
        parse_primary_language(tag) or ""
    )
    if pack_directory:
        return load_pack(pack_directory)
    if (root / "pack.toml").is_file():
        pack = load_pack(root)
        if parse_primary_language(pack.language_tag) == parse_primary_language(tag):
            return pack
    location = f"in {directory}" if directory else "among the shipped ones"
    raise RefusalError(
        "language_pack_not_found",
        f"there is no pack for {tag!r} {location}.",
        f"Available packs: {', '.join(sorted(pack_directories)) or 'none'}. "
        "Most signals need no pack.",
    )


def load_pack(directory: Path) -> LanguagePack:
    try:
        return _parse_pack(directory)
    except ValidationError as error:
        messages = (
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()
        )
        cause = f"pack.toml: {'; '.join(messages)}"
    except tomllib.TOMLDecodeError as error:
        cause = f"pack.toml: {error}"
    except (OSError, ValueError) as error:
        cause = str(error)
    raise RefusalError("language_pack_invalid", f"{directory}: {cause}", "Correct the pack.")


def _parse_pack(directory: Path) -> LanguagePack:
    digests: dict[str, str] = {}
    manifest = _Manifest.model_validate(
        tomllib.loads(_read_pack_file(directory, "pack.toml", digests))
    )
    lists: dict[str, list[str]] = {}
    for name, source in manifest.sources.items():
        lines = map(str.strip, _read_pack_file(directory, source.file, digests).splitlines())
        lists[name] = [line for line in lines if line and not line.startswith("#")]
    _validate_manifest(manifest, lists)
    digest_listing = "\n".join(sorted(f"{name}\t{digest}" for name, digest in digests.items()))
    return LanguagePack(
        pack_id=manifest.pack.pack_id,
        language_tag=manifest.pack.language_tag,
        version=manifest.pack.version,
        content_hash=compute_sha256(digest_listing.encode()),
        path=directory,
        supports=manifest.capabilities.supports,
        stopwords=tuple(lists.get("stopwords", ())),
        charset=frozenset("".join(lists.get("charset", ()))),
        patterns=compile_patterns(lists.get("boilerplate", ())),
        sentence_terminators=manifest.orthography.sentence_terminators,
        fold_map=manifest.fold_map,
    )


def _read_pack_file(directory: Path, name: str, digests: dict[str, str]) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"{name} is outside the pack")
    with (directory / name).open("rb") as file:
        content = file.read(MAX_LIST_BYTES + 1)
    if len(content) > MAX_LIST_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_LIST_BYTES >> 20} MiB")
    digests[Path(name).as_posix()] = hashlib.sha256(content).hexdigest()
    try:
        return unicodedata.normalize("NFC", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not UTF-8, at byte {error.start}") from error


def _validate_manifest(manifest: _Manifest, lists: dict[str, list[str]]) -> None:
    known_capabilities = {signal.capability for signal in SIGNALS.values()}
    for capability in sorted(manifest.capabilities.supports):
        if capability not in known_capabilities:
            raise ValueError(f"{capability!r} is not a capability")
        if capability in _SOURCE_BY_CAPABILITY and not lists.get(_SOURCE_BY_CAPABILITY[capability]):
            raise ValueError(
                f"{capability} needs entries in sources.{_SOURCE_BY_CAPABILITY[capability]}"
            )
    for letter, replacement in manifest.fold_map.items():
        if len(letter) != 1 or len(replacement) > MAX_PACKED_CHARS:
            raise ValueError(
                f"fold_map.{letter} must map one character to at most {MAX_PACKED_CHARS}"
            )
