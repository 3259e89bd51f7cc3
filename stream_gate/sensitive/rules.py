"""The built-in detection rules, loaded from the TOML files in this package."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import regex

DEFAULT_KINDS = ("secret", "card", "ssn")
ALL_KINDS = (*DEFAULT_KINDS, "iban", "email", "phone", "ip")

_RULE_FILES = ("providers.toml", "rules.toml", "passwords.toml")
_REFERENCE = re.compile(r"\{([a-z_]\w*)\}")
_MIN_DISTINCTIVE_PREFIX_LENGTH = 6


@dataclass(eq=False)
class DetectionRule:
    """One `[[rules]]` entry. The header of rules.toml documents the fields."""

    name: str
    pattern: str = field(repr=False)
    kind: str = "secret"
    anchors: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    cues: list[str] = field(default_factory=list)
    site: str | None = None
    guard: str = ""
    unless: str = ""
    not_after: str = ""
    check: str = "validate_token"

    @cached_property
    def compiled_pattern(self) -> regex.Pattern[bytes]:
        """The regex, compiled lazily: each takes milliseconds, and most runs need few of them."""
        return _compile_pattern(self.pattern)

    def list_prefixes(self, field_name: str) -> set[bytes]:
        """Return the first eight bytes of each literal in `anchors`, `keywords` or `cues`.

        Word lists are expanded, and a literal with an underscore is also escaped for Markdown.
        """
        literals: list[str] = []
        for literal in getattr(self, field_name):
            reference = _REFERENCE.match(literal)
            words = _list_words(reference[1]) if reference else [""]
            literals += (word + literal[reference.end() if reference else 0 :] for word in words)
        literals += [literal.replace("_", r"\_") for literal in literals]
        return {literal.encode().lower()[:8] for literal in literals}


@cache
def get_builtin_rules() -> list[DetectionRule]:
    tokens = _load_section("tokens")
    return [
        *(_build_token_rule(provider, **entry) for provider, entry in tokens.items()),
        *(DetectionRule(**entry) for file in _load_files() for entry in file.get("rules", ())),
    ]


@cache
def get_example_suffixes() -> tuple[bytes, ...]:
    """Return the suffixes of well-known example keys and test numbers."""
    return tuple(suffix.encode() for file in _load_files() for suffix in file.get("published", ()))


@cache
def get_pattern(part_name: str) -> regex.Pattern[bytes]:
    """Return the compiled entry `part_name` of `[parts]`."""
    return _compile_pattern(_load_section("parts")[part_name])


def _build_token_rule(
    provider: str, prefixes: list[str], length: int, alphabet: str = "url64"
) -> DetectionRule:
    alternatives = "|".join(re.escape(prefix).replace("_", "{_}") for prefix in prefixes)
    is_distinctive = min(map(len, prefixes)) >= _MIN_DISTINCTIVE_PREFIX_LENGTH or not any(
        map(str.isalnum, prefixes)
    )
    start = "{start}" if is_distinctive else "{start} {outside_blob}"
    pattern = f"{start} (?:{alternatives}) (?P<body>{{{alphabet}}}{{{length},}}+) {{url64}}*+"
    return DetectionRule(
        f"{provider} token",
        pattern,
        anchors=prefixes,
        guard=rf"[\w\\+/=.:%$~-]{{{min(map(len, prefixes)) + length}}}",
        not_after="[A-Za-z0-9]{6}",  # The longest escape that `start` allows is `\u003d`.
        check="validate_prefixed_token",
    )


@cache
def _load_files() -> list[dict[str, Any]]:
    paths = (Path(__file__).with_name(name) for name in _RULE_FILES)
    return [tomllib.loads(path.read_text(encoding="utf-8")) for path in paths]


@cache
def _load_section(name: str) -> dict[str, Any]:
    return {key: value for file in _load_files() for key, value in file.get(name, {}).items()}


def _list_words(list_name: str) -> list[str]:
    """Return the words of `list_name`, longest first.

    Matching on bytes folds only ASCII case, so other words are listed in each case.
    """
    words = {word.strip() for word in _load_section("words")[list_name].split(",")}
    for word in [word for word in words if not word.isascii()]:
        words |= {word.capitalize(), word.upper()}
    return sorted(words, key=lambda word: (-len(word), word))


def _compile_pattern(pattern: str) -> regex.Pattern[bytes]:
    # Verbose mode would skip the bytes 0x85 and 0xA0 of a UTF-8 sequence as white space.
    source = _expand_pattern(pattern).encode().decode("ascii", "backslashreplace")
    return regex.compile(source.encode(), regex.VERBOSE)


def _expand_pattern(pattern: str) -> str:
    return _REFERENCE.sub(lambda match: _expand_reference(match[1]), pattern)


def _expand_reference(name: str) -> str:
    if name in _load_section("words"):
        return f"(?:{'|'.join(map(re.escape, _list_words(name)))})"
    return _expand_pattern(_load_section("parts")[name])
