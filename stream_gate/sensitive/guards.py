"""Guards: patterns simple enough for a kernel, which reject most candidates of a rule.

A guard is a sequence of byte classes, each with an optional `{count}` or `{min,max}`. Every repeat
is possessive, so a guard never backtracks.
"""

import re
from functools import cache

import numpy as np

from stream_gate.jit.decorators import inline, to_signed
from stream_gate.text.scan import Records
from stream_gate.text.unicode import Bytes, get_byte

STEP_DTYPE = np.dtype([("is_member", "u1", 256), ("min_count", "u2"), ("max_count", "u2")])
Step = tuple[list[bool], int, int]

_STEP_PATTERN = re.compile(r"\s*(\[(?:\\.|[^\\\]])+\]|\\?\S)(?:\{(\d+)(?:,(\d+))?\})?")


def parse_guard(guard: str) -> list[Step]:
    """Return the steps of `guard`, as rows for `STEP_DTYPE`."""
    return [
        (_list_members(byte_class), int(min_count or 1), int(max_count or min_count or 1))
        for byte_class, min_count, max_count in _STEP_PATTERN.findall(guard)
    ]


@cache
def _list_members(byte_class: str) -> list[bool]:
    members = re.findall(byte_class.encode(), bytes(range(256)))
    return [bytes([byte]) in members for byte in range(256)]


@inline
def match_guard(steps: Records, text: Bytes, offset: int, is_lookbehind: bool) -> bool:
    """Return whether `steps` match from `offset`. Those of a lookbehind are in reverse order."""
    offset, direction = offset - is_lookbehind, -1 if is_lookbehind else 1
    for index in range(len(steps)):
        step, count = steps[index], 0
        while (
            count < to_signed(step.max_count)
            and 0 <= offset < len(text)
            and step.is_member[get_byte(text, offset)]
        ):
            offset, count = offset + direction, count + 1
        if count < to_signed(step.min_count):
            return False
    return True
