"""The tables from which the prefilter decides where to try each rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import get_python_function, inline
from stream_gate.sensitive.guards import STEP_DTYPE, Step, parse_guard
from stream_gate.sensitive.rules import DetectionRule
from stream_gate.text.scan import Indices, Records, make_record_dtype
from stream_gate.text.unicode import Bytes

# The fields of a rule that list literals, and its `site` values. rules.toml documents them.
LITERAL_FIELDS = ("keywords", "anchors", "cues")
KEYWORD, ANCHOR, CUE = range(len(LITERAL_FIELDS))
SITES = ("credentials", "number")

# A literal is in the bucket of its first three bytes. Each site has a further bucket of its own.
_BUCKET_BITS = 14
_LITERAL_BUCKET_COUNT = 2**_BUCKET_BITS
CREDENTIALS_BUCKET, NUMBER_BUCKET = range(_LITERAL_BUCKET_COUNT, _LITERAL_BUCKET_COUNT + len(SITES))
# Literals are compared with this bit set in each byte, which folds ASCII case.
LOWERCASE_BIT = 0x20
# Each bit of `trigram_flags` marks the trigrams that occur at one offset in the literals of one
# size. These are the (size, offset) of the bits. Size 6 stands for all longer literals too.
TRIGRAM_POSITIONS = ((3, 0), (4, 0), (4, 1), (5, 0), (5, 2), (6, 0), (6, 1), (6, 3))

# `value` is a literal of up to eight bytes, packed as by `load_uint64`. `mask` covers its size.
TRIGGER_DTYPE = np.dtype([("value", "u8"), ("mask", "u8"), ("rule", "i4"), ("field", "i4")])
GUARD_DTYPE = make_record_dtype(
    "first_step", "end_step", uint8_names=("is_negative", "is_lookbehind")
)


class TriggerTables(NamedTuple):
    trigram_flags: Bytes
    bucket_starts: NDArray[np.uint16]  # Offsets into `triggers`.
    triggers: Records
    guard_starts: Indices  # For each rule, an offset into `guards`.
    guards: Records
    steps: Records


@inline
def hash_trigram(first: int, second: int, third: int) -> int:
    """Return the bucket of three bytes, ignoring case. It needs only 16-bit arithmetic."""
    product = (first | LOWERCASE_BIT) * 0x9347 + (second | LOWERCASE_BIT) * 0xE3D5
    return (product + (third | LOWERCASE_BIT) * 0x2EEB & 0xFFFF) >> 16 - _BUCKET_BITS


def compile_triggers(rules: Sequence[DetectionRule]) -> TriggerTables:
    """Return the tables for `rules`, which they refer to by index."""
    get_bucket = get_python_function(hash_trigram)
    trigram_flags = np.zeros(_LITERAL_BUCKET_COUNT, np.uint8)
    entries = []
    for rule_index, rule in enumerate(rules):
        if rule.site:
            entries.append(
                (CREDENTIALS_BUCKET + SITES.index(rule.site), 0, rule_index, KEYWORD, b"")
            )
        for field, field_name in enumerate(LITERAL_FIELDS):
            for prefix in rule.list_prefixes(field_name):
                literal = bytes(byte | LOWERCASE_BIT for byte in prefix)
                entries.append((get_bucket(*literal[:3]), len(literal), rule_index, field, literal))
                for bit, (size, offset) in enumerate(TRIGRAM_POSITIONS):
                    if size == min(len(literal), TRIGRAM_POSITIONS[-1][0]):
                        trigram_flags[get_bucket(*literal[offset : offset + 3])] |= 1 << bit
    entries.sort()
    triggers = [
        (int.from_bytes(literal, "little"), 256**size - 1, rule_index, field)
        for _, size, rule_index, field, literal in entries
    ]
    bucket_starts = np.searchsorted([entry[0] for entry in entries], np.arange(NUMBER_BUCKET + 2))
    return TriggerTables(
        trigram_flags,
        bucket_starts.astype(np.uint16),
        np.array(triggers, TRIGGER_DTYPE),
        *_compile_guards(rules),
    )


def _compile_guards(rules: Sequence[DetectionRule]) -> tuple[Indices, Records, Records]:
    guard_starts, guards, steps = [0], [], list[Step]()
    for rule in rules:
        for guard_steps, is_negative, is_lookbehind in (
            (parse_guard(rule.not_after)[::-1], True, True),
            (parse_guard(rule.guard), False, False),
            (parse_guard(rule.unless), True, False),
        ):
            if guard_steps:
                guards.append(
                    (len(steps), len(steps) + len(guard_steps), is_negative, is_lookbehind)
                )
                steps += guard_steps
        guard_starts.append(len(guards))
    return np.array(guard_starts), np.array(guards, GUARD_DTYPE), np.array(steps, STEP_DTYPE)
