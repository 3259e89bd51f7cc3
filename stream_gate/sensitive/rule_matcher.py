"""Applies the patterns and validators of the built-in rules at the prefilter's candidates."""

import struct
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from stream_gate.sensitive import (
    multiline_values,
    password_contexts,
    pii_validators,
    secret_validators,
)
from stream_gate.sensitive.findings import Finding
from stream_gate.sensitive.matches import Match, get_value_span
from stream_gate.sensitive.prefilter import Candidates
from stream_gate.sensitive.rules import DetectionRule, get_builtin_rules
from stream_gate.sensitive.triggers import compile_triggers

VALIDATORS = {
    validator.__name__: validator
    for module in (secret_validators, password_contexts, multiline_values, pii_validators)
    for validator in module.VALIDATORS
}
# A text in which one rule finds this many values is a dump. The rule's further matches are accepted
# without validation, which would take minutes on a large record.
MAX_VALIDATED_VALUES = 1000

_BACKSLASH = ord("\\")


class RuleMatcher:
    """The rules of some `kinds`, with the prefilter's `tables` for them."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self._rules = [rule for rule in get_builtin_rules() if rule.kind in kinds]
        self.tables = compile_triggers(self._rules)
        self.unanchored_rules = [
            rule
            for rule in self._rules
            if not (rule.anchors or rule.keywords or rule.cues or rule.site)
        ]

    def iter_findings(self, text: bytes, candidates: Candidates) -> Iterator[Finding]:
        """Yield the findings in `text`, with byte offsets."""
        value_counts: dict[DetectionRule, int] = {}
        # A rule never rescans matched bytes, which keeps the time linear.
        resume_offsets: dict[DetectionRule, int] = {}
        matches = self._iter_matches(text, candidates, resume_offsets)
        while item := next(matches, None):
            rule, match, index = item
            result = VALIDATORS[rule.check](match)
            if result is not True:
                for start, end in result or ():
                    yield Finding(start, end, rule.kind, rule.name)
                continue
            yield _build_finding(rule, match)
            value_counts[rule] = value_counts.get(rule, 0) + 1
            if value_counts[rule] == MAX_VALIDATED_VALUES:
                remaining_matches = rule.compiled_pattern.finditer(text, match.end())
                dump = [_build_finding(rule, match) for match in remaining_matches]
                yield from dump
                resume_offsets[rule] = len(text)
                candidates = _drop_covered_candidates(candidates[index:], dump)
                matches = self._iter_matches(text, candidates, resume_offsets)

    def _iter_matches(
        self, text: bytes, candidates: Candidates, resume_offsets: dict[DetectionRule, int]
    ) -> Iterator[tuple[DetectionRule, Match, int]]:
        """Yield each rule's matches from its resume offset on, with their candidate's index."""
        for index, (_, offset, rule_index) in enumerate(struct.iter_unpack("3I", candidates.data)):
            rule = self._rules[rule_index]
            if offset >= resume_offsets.get(rule, 0) and (
                match := rule.compiled_pattern.match(text, offset)
            ):
                resume_offsets[rule] = match.end()
                yield rule, match, index
        for rule in self.unanchored_rules:
            for match in rule.compiled_pattern.finditer(text, resume_offsets.get(rule, 0)):
                resume_offsets[rule] = match.end()
                yield rule, match, len(candidates)


def _build_finding(rule: DetectionRule, match: Match) -> Finding:
    start, end = get_value_span(match)
    # In JSON nested in a string, a trailing backslash escapes the closing quote and is not part of
    # the value.
    while match.string[end - 1] == _BACKSLASH and end > start + 1:
        end -= 1
    return Finding(start, end, rule.kind, rule.name)


def _drop_covered_candidates(candidates: Candidates, findings: list[Finding]) -> Candidates:
    """Return the `candidates` that are outside `findings`, which are sorted."""
    starts = np.array([-1, *map(attrgetter("start"), findings)])
    ends = np.array([-1, *map(attrgetter("end"), findings)])
    offsets = candidates[:, 1]
    uncovered: Candidates = candidates[offsets >= ends[starts.searchsorted(offsets, "right") - 1]]
    return uncovered
