"""Normalisation of language tags to one canonical code per language."""

import re
from collections.abc import Iterable
from functools import lru_cache

import langcodes
from langcodes.data_dicts import MACROLANGUAGES

ANY_LANGUAGE = "any"

# Pairs of codes for one written language, which language detectors cannot reliably distinguish.
_LANGUAGE_ALIASES = {"nb": "no", "fil": "tl", "pes": "fa", "zsm": "ms", "arb": "ar", "cmn": "zh"}
_UNDETERMINED_TAGS = {"und", "mul", "mis", "zxx", "un", "unk", "xx"}


@lru_cache(maxsize=1024)
def _normalize_subtag(subtag: str) -> str | None:
    if subtag in _UNDETERMINED_TAGS or not langcodes.tag_is_valid(subtag):
        return None
    language = langcodes.standardize_tag(subtag, macro=True).partition("-")[0]
    return _LANGUAGE_ALIASES.get(language, language)


def parse_primary_language(tag: str) -> str | None:
    """Return the language code of `tag`, or None if it has none.

    For example, EN, en-US, en_GB, eng and eng_Latn all give `en`.
    """
    match = re.match(r"\s*(?:__label__)?([A-Za-z]{2,3})(?:[-_.]|\s*$)", tag)
    return _normalize_subtag(match[1].lower()) if match else None


@lru_cache(maxsize=1024)
def expand_macrolanguages(targets: tuple[str, ...]) -> frozenset[str]:
    """Return `targets` and their member languages, such as `nn` for `no` and `yue` for `zh`."""
    # ISO 639 makes Indonesian a member of Malay, but users who select `ms` do not intend that.
    members = {
        code for code, macrolanguage in MACROLANGUAGES.items() if macrolanguage in targets
    } - {"id", "in"}
    return frozenset({*targets, *members})


def parse_target_languages(tags: str | Iterable[str]) -> tuple[str, ...]:
    """Return the sorted language codes of `tags`, a list or a comma-separated string."""
    tag_list = re.findall(r"[^,\s]+", tags if isinstance(tags, str) else ",".join(tags))
    if not tag_list:
        raise ValueError("no language is named")
    if ANY_LANGUAGE in map(str.lower, tag_list):
        return (ANY_LANGUAGE,)
    targets = set()
    for tag in tag_list:
        language = parse_primary_language(tag)
        if language is None:
            raise ValueError(f"{tag!r} is not a language code")
        targets.add(language)
    return tuple(sorted(targets))
