"""The policy blocks that `profile` and `approve` write to record how a policy was made."""

from typing import Literal

from pydantic import ValidationInfo, field_validator

from stream_gate.policy.blocks import ConfigBlock


class CorpusMetadata(ConfigBlock):
    """The profiled corpus. If `sample` is true, the policy may also run on other data."""

    glob: str | None = None
    document_count: int | None = None
    fingerprint: str | None = None
    sample: bool = False


class Approval(ConfigBlock):
    """Approval metadata. It precedes the thresholds, so truncation cannot remove only the seal."""

    seal: str | None = None
    approver: str | None = None
    date: str | None = None
    method: str | None = None
    evidence: str | None = None


class ThresholdRange(ConfigBlock):
    """A range of thresholds whose keep rates are between `min_keep_rate` and `max_keep_rate`."""

    threshold_low: float
    threshold_high: float
    retained_at_threshold_low: float
    retained_at_threshold_high: float


class ThresholdCandidate(ConfigBlock):
    """Candidate thresholds for one signal, with the fraction of documents that they retain."""

    signal: str
    direction: Literal["min", "max"] | None = None
    kind: Literal["interval"] | None = None
    units: str | None = None
    bands: tuple[ThresholdRange, ...] | None = None
    surface_axes: dict[Literal["min", "max"], tuple[float, ...]] | None = None
    note: str | None = None


class Distribution(ConfigBlock):
    """A histogram of one signal over the profiled corpus.

    `shares[i]` is the fraction of documents above `edges[i - 1]` and at or below `edges[i]`. The
    first and last bins are unbounded, so `shares` has one more item than `edges`.
    """

    edges: tuple[float, ...]
    shares: tuple[float, ...]

    @field_validator("shares")
    @classmethod
    def _validate_bins(
        cls, fractions: tuple[float, ...], info: ValidationInfo
    ) -> tuple[float, ...]:
        edges = info.data.get("edges", ())
        if len(fractions) != len(edges) + 1 or list(edges) != sorted(edges):
            raise ValueError("edges must ascend, with one more share than there are edges")
        return fractions


class DriftReference(ConfigBlock):
    """The baseline for drift detection.

    Its distributions include both kept and stopped documents.
    """

    document_count: int
    action_shares: dict[Literal["pass", "flag", "quarantine", "reject"], float] | None = None
    signals: dict[str, Distribution] = {}  # noqa: RUF012 (pydantic copies defaults)
    # The baseline for each rule. The key "" is for documents that match no rule.
    rules: dict[str, DriftReference] | None = None
