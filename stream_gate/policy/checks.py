"""The types of check behind gates and thresholds. Each computes a mask from a batch's columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from stream_gate.core.document import list_domain_suffixes, parse_domain
from stream_gate.core.verdict import Issue, QualityAction
from stream_gate.sensitive.finding_summary import FindingSummary, summarize_findings
from stream_gate.sensitive.scanner import ScannerConfig
from stream_gate.signals.measurements import Measurements, SignalColumns
from stream_gate.text.language_tags import expand_macrolanguages
from stream_gate.text.scan import Indices

Mask = NDArray[np.bool_]

SENSITIVE_DATA = "sensitive_data"
BLOCKED_DOMAIN, DOMAIN_NOT_ALLOWED = DOMAIN_CODES = ("blocked_domain", "domain_not_allowed")


@dataclass(frozen=True, slots=True, kw_only=True)
class Check(ABC):
    """A condition on documents. A failure forces at least `action`, and subtracts `penalty`.

    `signal` must be measured first. `uses_only_signals` is true if the check reads only the signals
    and the language, so that a profile can apply it without the texts.
    """

    code: str
    signal: str
    action: QualityAction
    penalty: float = 0.0
    uses_only_signals: ClassVar[bool] = True

    @abstractmethod
    def compute_failure_mask(self, columns: SignalColumns) -> Mask:
        """Return a mask of the rows that fail. It is False where `signal` was not measured."""

    @abstractmethod
    def build_issue(self, columns: SignalColumns, row: int) -> Issue: ...

    def split_by_action(
        self, _columns: SignalColumns, rows: Indices, /
    ) -> Iterator[tuple[Check, Indices]]:
        """Yield a check with each action that applies, and its subset of the failed `rows`."""
        yield self, rows


@dataclass(frozen=True, slots=True, kw_only=True)
class BoundsCheck(Check):
    """Inclusive bounds on a signal. `message` is a format string that takes `value` and `bound`."""

    message: str
    min: float | None = None
    max: float | None = None

    def get_compared_values(self, columns: SignalColumns) -> NDArray[Any]:
        """Return the values in `columns` to compare with `min` and `max`."""
        return columns[self.signal]

    def compute_failure_mask(self, columns: SignalColumns) -> Mask:
        values = self.get_compared_values(columns)
        if self.min is None:
            return values > self.max
        return values < self.min if self.max is None else (values < self.min) | (values > self.max)

    def build_issue(self, columns: SignalColumns, row: int) -> Issue:
        value: float = columns[self.signal].item(row)
        is_below_min = self.min is not None and value < self.min
        bound = (self.min if is_below_min else self.max) or 0
        # Do not round if the displayed value could then fall within the bounds.
        display_value = round(value, 3) if abs(value - bound) >= 0.001 else value
        side = "under" if is_below_min else "over"
        message = self.message.format(
            value=value, display_value=display_value, side=side, bound=bound
        )
        return Issue(
            self.code,
            message,
            self.signal,
            _convert_integral_to_int(display_value),
            self.min,
            self.max,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class ProbabilityCheck(BoundsCheck):
    """A maximum on a probability. At or below `reject_probability`, it only quarantines."""

    reject_probability: float

    def split_by_action(
        self, columns: SignalColumns, rows: Indices, /
    ) -> Iterator[tuple[Check, Indices]]:
        if self.action is QualityAction.REJECT:
            is_certain = columns[self.signal][rows] > self.reject_probability
            if not is_certain.all():
                yield replace(self, action=QualityAction.QUARANTINE), rows[~is_certain]
            rows = rows[is_certain]
        if len(rows):
            yield self, rows


@dataclass(frozen=True, slots=True, kw_only=True)
class RepeatedParagraphsCheck(BoundsCheck):
    """Bounds on repeated paragraphs, excluding `refrain_ratio`, which is intentional repetition."""

    def get_compared_values(self, columns: SignalColumns) -> NDArray[Any]:
        return np.asarray(columns[self.signal] - columns["refrain_ratio"])


@dataclass(frozen=True, slots=True, kw_only=True)
class RemainingBoilerplateCheck(BoundsCheck):
    """Bounds on the ratio of boilerplate that remains after cleaning."""

    def get_compared_values(self, columns: SignalColumns) -> NDArray[Any]:
        removed_ratio = np.minimum(columns["removed_ratio"], 0.999)
        return np.asarray(np.maximum(columns[self.signal] - removed_ratio, 0) / (1 - removed_ratio))


@dataclass(frozen=True, slots=True, kw_only=True)
class UnstorableCharsCheck(Check):
    """Flags NULs and lone surrogates in texts that pass `damaged_text`.

    An index may reject them.
    """

    max_ratio: float
    code: str = "damaged_text"
    signal: str = "damaged_text_ratio"
    action: QualityAction = QualityAction.FLAG
    uses_only_signals: ClassVar[bool] = False

    def compute_failure_mask(self, columns: SignalColumns) -> Mask:
        mask: Mask = columns["unstorable"] & (columns[self.signal] <= self.max_ratio)
        return mask

    def build_issue(self, columns: SignalColumns, row: int) -> Issue:
        message = "The text contains a NUL or a lone surrogate, which some databases reject."
        return Issue(self.code, message, self.signal, columns[self.signal].item(row))


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetLanguageCheck(Check):
    """Fails languages outside `targets`, unless unknown or detected below `min_confidence`."""

    targets: tuple[str, ...]
    min_confidence: float
    code: str = "off_target_language"
    signal: str = "language_confidence"

    def compute_failure_mask(self, columns: SignalColumns) -> Mask:
        allowed_languages = {None, *expand_macrolanguages(self.targets)}
        off_target = [
            language not in allowed_languages for language in columns["language"].tolist()
        ]
        mask: Mask = (columns[self.signal] >= self.min_confidence) & off_target
        return mask

    def build_issue(self, columns: SignalColumns, row: int) -> Issue:
        language, target_list = columns["language"][row], ", ".join(self.targets)
        return Issue(
            self.code, f"The language is {language}, but the policy accepts only {target_list}."
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class DomainCheck(Check):
    """Checks the URL's host and the source against the domain lists. Either one can be blocked."""

    allow: frozenset[str]
    block: frozenset[str]
    code: str = BLOCKED_DOMAIN
    signal: str = "word_count"  # It needs no signal, so it runs in the first stage.
    uses_only_signals: ClassVar[bool] = False

    def compute_failure_mask(self, columns: SignalColumns) -> Mask:
        issues = map(self._check_addresses, columns["url"], columns["source"], strict=True)
        return np.array(list(map(bool, issues)))

    def build_issue(self, columns: SignalColumns, row: int) -> Issue:
        return cast("Issue", self._check_addresses(columns["url"][row], columns["source"][row]))

    def _check_addresses(self, *addresses: str | None) -> Issue | None:
        hosts = [host for address in addresses if address and (host := parse_domain(address))]
        for host in hosts:
            if blocked_domains := self.block.intersection(list_domain_suffixes(host)):
                return Issue(self.code, f"The domain {min(blocked_domains)} is on the block list.")
        if self.allow and not (hosts and self.allow.intersection(list_domain_suffixes(hosts[0]))):
            domain = ascii(hosts[0][:255]) if hosts else "unknown"
            return Issue(DOMAIN_NOT_ALLOWED, f"The domain ({domain}) is not on the allow list.")
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class SensitiveDataCheck(Check):
    """Fails documents that contain sensitive data of one `kind`."""

    search: ScannerConfig
    kind: str
    code: str = SENSITIVE_DATA
    # Runs in the first stage, so documents rejected early are searched too.
    signal: str = "word_count"

    def compute_failure_mask(self, columns: SignalColumns) -> Mask:
        mask = np.zeros(len(columns[self.signal]), bool)
        if isinstance(columns, Measurements):
            for row in self._find_locations(columns):
                mask[row] = True
        elif get_sensitive_column_name(self.kind) in columns:
            mask = columns[get_sensitive_column_name(self.kind)] > 0
        return mask

    def build_issue(self, columns: SignalColumns, row: int) -> Issue:
        match_count, locations = self._find_locations(cast("Measurements", columns))[row]
        message = f"The text contains sensitive data ({self.kind}): {locations}."
        return Issue(self.code, message, value=match_count, kind=self.kind)

    def _find_locations(self, measurements: Measurements) -> dict[int, FindingSummary]:
        if self.search not in measurements.check_cache:
            locations_by_kind = summarize_findings(self.search.get_scanner(), measurements.scan)
            measurements.check_cache[self.search] = locations_by_kind
        return cast(
            "dict[int, FindingSummary]", measurements.check_cache[self.search].get(self.kind, {})
        )


def get_sensitive_column_name(kind: str) -> str:
    """Return the name of the profile column that stores each document's match count for `kind`."""
    return f"{SENSITIVE_DATA}:{kind}"


def _convert_integral_to_int(value: float) -> float:
    return int(value) if value.is_integer() else value
