"""The policy blocks that determine a verdict: bands, built-in gates, penalties and thresholds."""

import re
import sys
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from stream_gate.core.document import parse_domain
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.core.verdict import QualityAction
from stream_gate.sensitive.rules import ALL_KINDS, DEFAULT_KINDS
from stream_gate.sensitive.scanner import ScannerConfig
from stream_gate.signals.pattern_compiler import compile_patterns
from stream_gate.text.language_tags import parse_target_languages


def _parse_count(count: object) -> object:
    """Preprocess `count`, because pydantic would parse "100.000" as 100 and reject "1e5"."""
    if isinstance(count, str) and re.fullmatch(r"\d+\.\d{3}", count):
        raise ValueError("write a count with no thousands separator, or as 100_000")
    if isinstance(count, str) and re.fullmatch(r"[\d.]+[eE]\+?\d+", count):
        return float(count)
    if isinstance(count, str) and len(count) > sys.float_info.max_10_exp:
        raise ValueError("the count is too large")  # Gates compare it as a float.
    return count


Count = Annotated[int, Field(ge=0), BeforeValidator(_parse_count)]
Ratio = Annotated[float, Field(ge=0, le=1)]
Action = Annotated[
    QualityAction,
    BeforeValidator(lambda action: action.lower() if isinstance(action, str) else action),
]


class ConfigBlock(BaseModel):
    """The base class of policy sections.

    Unknown keys are errors, so a typo cannot disable a gate.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class Bands(ConfigBlock):
    """The minimum score of each action."""

    pass_: Ratio = Field(default=0.7, alias="pass")
    flag: Ratio = 0.5
    quarantine: Ratio = 0.3

    @property
    def min_scores(self) -> tuple[float, float, float]:
        """The minimum scores in the order of `ACTIONS`, excluding reject."""
        return self.pass_, self.flag, self.quarantine

    @model_validator(mode="after")
    def _validate_bands(self) -> Self:
        if any(round(score, 3) != score for score in self.min_scores):
            raise ValueError("bands have at most three decimals, as scores do")
        if not self.pass_ > self.flag > self.quarantine > 0:
            raise ValueError("bands must descend: pass > flag > quarantine > 0")
        return self


class TooShort(ConfigBlock):
    min_word_count: Count = 50
    action: Action = QualityAction.REJECT


class TooLong(ConfigBlock):
    max_word_count: Count = 2_000_000
    action: Action = QualityAction.QUARANTINE


class MaxRatio(ConfigBlock):
    max_ratio: Ratio = 0.3
    action: Action = QualityAction.REJECT


class MaxProbability(ConfigBlock):
    """A classifier's gate. At or below `reject_probability`, a reject becomes a quarantine."""

    max_probability: Ratio = 0.5
    reject_probability: Ratio = 0.9
    action: Action = QualityAction.REJECT


class BlockedPage(MaxProbability):
    max_probability: Ratio = 0.6


class AutomatedMessage(MaxProbability):
    max_probability: Ratio = 0.6
    action: Action = QualityAction.FLAG


class LoopingText(MaxRatio):
    action: Action = QualityAction.QUARANTINE


class RepeatedParagraphs(MaxRatio):
    """Flags by default, because the first copy of each paragraph is still content."""

    action: Action = QualityAction.FLAG


class EncodedData(MaxRatio):
    action: Action = QualityAction.FLAG


class OffTargetLanguage(ConfigBlock):
    """The language gate. `target_languages` defaults to the language pack's, or else English."""

    target_languages: tuple[str, ...] | None = None
    action: Action = QualityAction.REJECT

    @field_validator("target_languages", mode="before")
    @classmethod
    def _normalize_language_tags(cls, tags: object) -> object:
        if isinstance(tags, list | tuple):
            tags = ",".join(map(str, tags))
        return parse_target_languages(tags) if isinstance(tags, str) else tags


class LowLanguageConfidence(ConfigBlock):
    min_language_confidence: Ratio = 0.8
    penalty: Ratio = 0.2


class HighBoilerplate(ConfigBlock):
    max_boilerplate_ratio: Ratio = 0.6
    action: Action = QualityAction.FLAG


class HiddenText(ConfigBlock):
    action: Action = QualityAction.FLAG


class Domains(ConfigBlock):
    """Domain lists.

    An entry also matches subdomains. An empty `allow` permits all not in `block`.
    """

    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    action: Action = QualityAction.REJECT

    @field_validator("allow", "block")
    @classmethod
    def _normalize_hosts(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        hosts = [parse_domain(entry.strip().lstrip("*.")) for entry in entries]
        for entry, host in zip(entries, hosts, strict=True):
            if not host or re.search(r"[\s,*]|[^/]/[^/]", entry.strip().lstrip("*.")):
                raise ValueError(f"{entry!r} is not a domain name")
        return tuple(sorted(set(filter(None, hosts))))


class SensitiveData(ConfigBlock):
    """The sensitive data gate.

    `patterns` maps custom kinds to regexes. `allow` lists exact values.
    """

    find: tuple[str, ...] = DEFAULT_KINDS
    patterns: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")], str] = Field(
        default={}
    )
    allow: tuple[str, ...] = ()
    redact: bool = False
    action: Action = QualityAction.QUARANTINE

    @field_validator("find")
    @classmethod
    def _validate_kinds(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        if unknown_kinds := set(kinds).difference(ALL_KINDS):
            raise ValueError(f"{min(unknown_kinds)!r} is not one of {', '.join(ALL_KINDS)}")
        return tuple(kind for kind in ALL_KINDS if kind in kinds)

    @field_validator("patterns")
    @classmethod
    def _validate_patterns(cls, patterns: dict[str, str]) -> dict[str, str]:
        compile_patterns(patterns.values())
        return patterns

    @property
    def search(self) -> ScannerConfig:
        return ScannerConfig(
            self.find, tuple(sorted(self.patterns.items())), tuple(sorted(self.allow))
        )


class Gates(ConfigBlock):
    """The settings of the built-in gates."""

    domains: Domains = Domains()
    sensitive_data: SensitiveData = SensitiveData()
    too_short: TooShort = TooShort()
    too_long: TooLong = TooLong()
    repeated_paragraphs: RepeatedParagraphs = RepeatedParagraphs()
    damaged_text: MaxRatio = MaxRatio()
    blocked_page: BlockedPage = BlockedPage()
    garbled_text: MaxProbability = MaxProbability()
    extraction_failure: MaxProbability = MaxProbability()
    automated_message: AutomatedMessage = AutomatedMessage()
    looping_text: LoopingText = LoopingText()
    encoded_data: EncodedData = EncodedData()
    hidden_text: HiddenText = HiddenText()
    off_target_language: OffTargetLanguage = OffTargetLanguage()
    low_language_confidence: LowLanguageConfidence = LowLanguageConfidence()
    high_boilerplate: HighBoilerplate = HighBoilerplate()


class Cleaning(ConfigBlock):
    """The kinds of noise to remove from each text before it is judged."""

    # A quoted reply may be the only copy of a message, so it is kept by default.
    remove: tuple[NoiseKind, ...] = tuple(
        kind for kind in NoiseKind if kind is not NoiseKind.QUOTED_REPLIES
    )

    @field_validator("remove")
    @classmethod
    def _normalize_order(cls, kinds: tuple[NoiseKind, ...]) -> tuple[NoiseKind, ...]:
        return tuple(kind for kind in NoiseKind if kind in kinds)


class Penalties(ConfigBlock):
    """Score penalties. `detector` is the weight of the document model's junk probability."""

    detector: Annotated[float, Field(ge=0)] = 1.0


class Threshold(ConfigBlock):
    """Inclusive bounds on one signal."""

    signal: str
    min: float | None = None
    max: float | None = None
    action: Action = QualityAction.REJECT
