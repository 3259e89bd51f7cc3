"""The scanner that finds sensitive values in texts."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import regex

from stream_gate.sensitive import invisible_chars
from stream_gate.sensitive.findings import Finding, merge_findings, to_char_offsets
from stream_gate.sensitive.known_values import KnownValues, add_other_occurrences
from stream_gate.sensitive.prefilter import Candidates, find_candidates
from stream_gate.sensitive.rule_matcher import RuleMatcher
from stream_gate.sensitive.rules import DEFAULT_KINDS
from stream_gate.sensitive.text_buffer import TextBuffer, decode_text
from stream_gate.signals.families.patterns import PATTERN_TIMEOUT_SECONDS

_MARKER = re.compile(r"\[[a-z][a-z0-9_]{0,39}\]")


class _Variant(NamedTuple):
    """A UTF-8 `text` to search. It is `source` without the matches of `removed_pattern`, if set."""

    text: bytes
    candidates: Candidates
    source: bytes = b""
    removed_pattern: re.Pattern[str] | None = None


class ScannerConfig(NamedTuple):
    """What to scan for: `builtin_kinds`, custom `patterns` as (kind, regex), and an `allowlist`."""

    builtin_kinds: tuple[str, ...] = DEFAULT_KINDS
    patterns: tuple[tuple[str, str], ...] = ()
    allowlist: tuple[str, ...] = ()

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.builtin_kinds, *(kind for kind, _ in self.patterns)]))

    @property
    def name(self) -> str:
        """The built-in kinds, followed by a digest if there are custom patterns or an allowlist."""
        digest = hashlib.sha256(json.dumps(self).encode()).hexdigest()[:16]
        digest_suffix = f"#{digest}" if self.patterns or self.allowlist else ""
        return (",".join(self.builtin_kinds) or "none") + digest_suffix

    @lru_cache(maxsize=64)  # noqa: B019 (the config is small and immutable)
    def get_scanner(self) -> SensitiveDataScanner:
        return SensitiveDataScanner(self)


class SensitiveDataScanner:
    """A scanner for secrets and personal data. A slow custom pattern raises TimeoutError."""

    def __init__(self, config: ScannerConfig) -> None:
        self.config = config
        self._patterns = [(kind, regex.compile(pattern)) for kind, pattern in config.patterns]
        self._allowlist = frozenset(map(_strip_separators, config.allowlist))
        self._matcher = RuleMatcher(config.builtin_kinds)

    def find_values(self, text: str) -> list[Finding]:
        """Return the findings in `text`, sorted and non-overlapping."""
        return self.find_in_texts([text]).get(0, [])

    def find_in_texts(
        self, texts: Sequence[str], known_values: KnownValues | None = None
    ) -> dict[int, list[Finding]]:
        """Return the findings of each of `texts` that has any, by index.

        A value found in one text is also searched for in the others. `known_values` accumulates
        these values across calls.
        """
        buffer = TextBuffer.from_texts(texts)
        known_values = {} if known_values is None else known_values
        return add_other_occurrences(texts, buffer, dict(self.find_in_buffer(buffer)), known_values)

    def find_in_buffer(self, buffer: TextBuffer) -> Iterator[tuple[int, list[Finding]]]:
        """Yield the row and the findings of each text that has any. Each is searched on its own."""
        for row, candidates, has_invisible_char in self._iter_candidate_rows(buffer):
            variants = self._iter_variants(buffer.get_bytes(row), candidates, has_invisible_char)
            if findings := list(chain.from_iterable(map(self._find_in_variant, variants))):
                yield row, merge_findings(findings)

    def find_sensitive_rows(self, buffer: TextBuffer) -> list[int]:
        """Return the rows that have a finding. The search of a row stops at its first one."""
        limit = None if self._allowlist else 1
        return [
            row
            for row, candidates, has_invisible_char in self._iter_candidate_rows(buffer)
            if any(
                self._find_in_variant(variant, limit)
                for variant in self._iter_variants(
                    buffer.get_bytes(row), candidates, has_invisible_char
                )
            )
        ]

    def _iter_candidate_rows(self, buffer: TextBuffer) -> Iterator[tuple[int, Candidates, bool]]:
        """Yield each row to search, its candidates, and whether it has an invisible character."""
        candidates = find_candidates(*buffer, self._matcher.tables)
        invisible_char_rows = set(
            invisible_chars.find_invisible_char_rows(*buffer, bool(self._patterns)).tolist()
        )
        if self._matcher.unanchored_rules or self._patterns:
            rows = list(range(len(buffer.starts) - 1))
        elif len(candidates) or invisible_char_rows:
            rows = sorted(invisible_char_rows.union(np.unique(candidates[:, 0]).tolist()))
        else:
            return
        bounds = candidates[:, 0].searchsorted(np.array([*rows, len(buffer.starts)], np.uint32))
        for row, (start, end) in zip(rows, pairwise(bounds.tolist()), strict=True):
            yield row, candidates[start:end], row in invisible_char_rows

    def _iter_variants(
        self, text: bytes, candidates: Candidates, has_invisible_char: bool
    ) -> Iterator[_Variant]:
        """Yield `text` itself, and `text` without its terminal escapes and invisible characters.

        Both are needed, since such a character may split a value, or be its only delimiter.
        """
        unescaped_text = invisible_chars.remove_escapes(text) if has_invisible_char else text
        has_escapes = len(unescaped_text) < len(text)
        yield _Variant(text, candidates[:0] if has_escapes else candidates)
        if has_escapes:
            candidates = self._find_text_candidates(unescaped_text)
            yield _Variant(unescaped_text, candidates, text, invisible_chars.ESCAPE_PATTERN)
        if has_invisible_char:
            visible_data, is_changed = invisible_chars.remove_invisible_chars(
                TextBuffer.from_bytes([unescaped_text]).data, len(unescaped_text)
            )
            if len(visible_text := visible_data.tobytes()) < len(unescaped_text):
                candidates = self._find_text_candidates(visible_text)
                candidates = candidates[
                    is_changed[candidates[:, 1] // invisible_chars.REGION_BYTES]
                ]
                removed_pattern = invisible_chars.ESCAPE_OR_INVISIBLE_PATTERN
                yield _Variant(visible_text, candidates, text, removed_pattern)

    def _find_text_candidates(self, text: bytes) -> Candidates:
        return find_candidates(*TextBuffer.from_bytes([text]), self._matcher.tables)

    def _find_in_variant(self, variant: _Variant, limit: int | None = None) -> list[Finding]:
        """Return the findings, with character offsets into the source text, in any order.

        `limit` is the maximum number of findings from the built-in rules.
        """
        findings = list(
            islice(self._matcher.iter_findings(variant.text, variant.candidates), limit)
        )
        findings = to_char_offsets(findings, variant.text)
        if self._patterns or (findings and self._allowlist):
            text = decode_text(variant.text)
            findings = [
                finding
                for finding in (*findings, *self._match_custom_patterns(text))
                if _strip_separators(text[finding.start : finding.end]) not in self._allowlist
            ]
        if findings and variant.removed_pattern:
            source_text = decode_text(variant.source)
            return invisible_chars.restore_offsets(findings, source_text, variant.removed_pattern)
        return findings

    def _match_custom_patterns(self, text: str) -> Iterator[Finding]:
        for kind, pattern in self._patterns:
            group = "value" if "value" in pattern.groupindex else 0
            for match in pattern.finditer(text, timeout=PATTERN_TIMEOUT_SECONDS):
                if match[group] and not _is_in_marker(text, *match.span(group)):
                    yield Finding(*match.span(group), kind, f"match of the pattern {kind}")


def _is_in_marker(text: str, start: int, end: int) -> bool:
    """Return whether the span is part of a marker such as `[staff_id]`, which redaction wrote."""
    marker = _MARKER.match(text, max(text.rfind("[", max(start - 41, 0), start + 1), 0))
    return marker is not None and marker.start() <= start and end <= marker.end()


def _strip_separators(value: str) -> str:
    """Remove spaces and hyphens, so that allowlisted numbers match in any digit grouping."""
    return value.replace(" ", "").replace("-", "")
