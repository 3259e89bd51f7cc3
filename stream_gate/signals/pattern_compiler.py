"""Compilation of users' regular expressions, with limits on their number and size."""

from collections.abc import Collection

import regex

MAX_PATTERNS = 1000
MAX_PATTERN_LENGTH = 1000
MAX_PATTERN_REPEATS = 10_000
MAX_UNROLLED_CHARS = 2_000_000
# Matches a minimum repeat count, an escape, a character class, or one character.
_PATTERN_TOKEN = regex.compile(r"(?s)\{(?P<count>\d+)[\d,]*\}|\\.|\[(?:\\.|[^\]\\])++\]|.")
# A repeat count can apply to a group only if it follows `)` or whitespace. Regex comments also end
# in one of these.
_MIN_REPEAT_COUNT = regex.compile(r"([)\s\x1c-\x1f]?)\{(\d+)")


def compile_patterns(patterns: Collection[str]) -> tuple[regex.Pattern[str], ...]:
    """Compile `patterns`. Raise ValueError if one is invalid, or a size limit is exceeded."""
    if len(patterns) > MAX_PATTERNS:
        raise ValueError(f"there are over {MAX_PATTERNS} patterns")
    for pattern in patterns:
        _check_pattern_size(pattern)
    if sum(map(_estimate_unrolled_size, patterns)) > MAX_UNROLLED_CHARS:
        cause = f"over {MAX_UNROLLED_CHARS:,} characters once their repeats are written out"
        raise ValueError(f"the patterns come to {cause}")
    return tuple(map(_compile_pattern, patterns))


def _check_pattern_size(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise ValueError(f"the pattern {pattern[:40]!r} is over {MAX_PATTERN_LENGTH} characters")
    # The regex engine unrolls a minimum count such as {500}, and nested counts multiply.
    group_repeats = char_repeats = 1
    for group_end, count in _MIN_REPEAT_COUNT.findall(pattern):
        if group_end:
            group_repeats *= max(int(count), 1)
        else:
            char_repeats = max(char_repeats, int(count))
    if group_repeats * char_repeats > MAX_PATTERN_REPEATS:
        raise ValueError(f"the counts in {pattern!r} multiply to over {MAX_PATTERN_REPEATS}")


def _estimate_unrolled_size(pattern: str) -> int:
    """Estimate the length of `pattern` after the regex engine unrolls its repeats.

    The engine copies a repeated element once per required match, so `+` doubles its size.
    """
    group_sizes, last_size = [0], 0
    for token in _PATTERN_TOKEN.finditer(pattern):
        if token[0] == "(":
            group_sizes.append(0)
            last_size = 0
        elif token[0] == ")" and len(group_sizes) > 1:
            last_size = group_sizes.pop()
        elif token[0] == "+" or token["count"]:
            last_size *= int(token["count"] or 1)
        else:
            last_size = 1
        group_sizes[-1] += last_size
    return sum(group_sizes)


def _compile_pattern(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"the pattern {pattern!r} does not compile: {error}") from error
