"""The schema of the policy file. The `validation` module decides whether a policy may run."""

import os
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    field_validator,
    model_validator,
)

from stream_gate.core.errors import RefusalError
from stream_gate.policy.blocks import Bands, Cleaning, ConfigBlock, Gates, Penalties, Threshold
from stream_gate.policy.duplicates import DuplicatesConfig
from stream_gate.policy.loader import load_yaml_model
from stream_gate.policy.migrations import format_migration_notice, migrate_policy
from stream_gate.policy.pins import DetectorPin, FilterPin, LanguagePackPin, TokenizerPin
from stream_gate.policy.provenance import (
    Approval,
    CorpusMetadata,
    DriftReference,
    ThresholdCandidate,
)
from stream_gate.policy.rules import MAX_RULES, Rule, merge_blocks
from stream_gate.policy.seal import compute_seal
from stream_gate.text.language_tags import parse_primary_language, parse_target_languages

SCHEMA_VERSION = 1

TextFormat = Literal["auto", "text", "html"]


@dataclass(slots=True)
class _LoadMetadata:
    """The policy's file path and the outcome of its migration. Equality ignores them."""

    path: Path | None = field(default=None, compare=False)
    original_version: str = field(default="", compare=False)
    disabled_settings: tuple[str, ...] = field(default=(), compare=False)
    is_notice_issued: bool = field(default=False, compare=False)


class QualityPolicy(ConfigBlock):
    """All the settings that determine verdicts, and their approval. Every field has a default."""

    schema_version: int | None = None
    approved: bool | None = None
    note: str | None = None
    approval: Approval | None = None
    corpus: CorpusMetadata | None = None
    langpack: LanguagePackPin | None = None
    detector: DetectorPin | None = None
    tokenizer: TokenizerPin | None = None
    filters: dict[str, FilterPin] | None = None
    signals_impl_version: str | None = None
    profile_digest: str | None = None
    text_format: TextFormat = "auto"
    cleaning: Cleaning = Cleaning()
    thresholds: tuple[Threshold, ...] = ()
    bands: Bands = Bands()
    gates: Gates = Gates()
    rules: Annotated[tuple[Rule, ...], Field(max_length=MAX_RULES)] | None = None
    duplicates: DuplicatesConfig | None = None
    candidates: tuple[ThresholdCandidate, ...] | None = None
    reference: DriftReference | None = None
    # A sealed block must be last, so that any truncation breaks the seal. Add new fields above.
    penalties: Penalties = Penalties()
    _load_metadata: _LoadMetadata = PrivateAttr(default_factory=_LoadMetadata)

    @model_validator(mode="wrap")
    @classmethod
    def _migrate_version(cls, raw_policy: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        migrated_policy, disabled_settings = migrate_policy(raw_policy)
        policy = handler(migrated_policy)
        if migrated_policy is raw_policy:
            return policy
        # The seal covers the file as it was approved, so check it before the migration.
        if policy.approval and policy.approval.seal and not handler(raw_policy).is_seal_broken:
            approval = policy.approval.model_copy(update={"seal": compute_seal(policy)})
            policy = policy.model_copy(update={"approval": approval})
        policy._load_metadata.original_version = raw_policy["signals_impl_version"]
        policy._load_metadata.disabled_settings = disabled_settings
        return policy

    @model_validator(mode="after")
    def _validate_rules(self) -> Self:
        names = [rule.name for rule in self.rules or ()]
        for rule in self.rules or ():
            if names.count(rule.name) > 1:
                raise ValueError(f"two rules are named {rule.name}")
            rule.merge_gates(self.gates)
            try:
                merge_blocks(self.bands, rule.bands)
            except ValueError:
                raise ValueError(
                    f"the bands of the rule {rule.name} must descend: pass > flag > quarantine"
                ) from None
        return self

    @field_validator("thresholds", mode="before")
    @classmethod
    def _convert_null_thresholds(cls, thresholds: Any) -> Any:
        return () if thresholds is None else thresholds

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load the policy file at `path`. Approval is validated later, when a `Gate` is created."""
        policy = load_yaml_model(Path(path), cls, "policy")
        policy._load_metadata.path = Path(path)
        return policy

    @classmethod
    def from_options(
        cls,
        path: Path | None,
        *,
        min_words: int | None,
        languages: str | None,
        text_format: TextFormat | None,
    ) -> Self:
        """Load the policy at `path`, or the defaults if it is None, and apply the CLI overrides."""
        policy = (cls() if path is None else cls.load(path)).with_min_words(min_words)
        if languages is not None:
            policy = policy.with_languages(languages)
        return policy.with_text_format(text_format)

    @property
    def name(self) -> str:
        """The description of this policy in messages."""
        return (
            f"the policy {str(self._load_metadata.path)!r}"
            if self._load_metadata.path
            else "the policy"
        )

    def pop_migration_notice(self) -> str | None:
        """Return the migration notice on the first call for a migrated policy, else None."""
        if self._load_metadata.is_notice_issued or not self._load_metadata.disabled_settings:
            return None
        self._load_metadata.is_notice_issued = True
        return format_migration_notice(
            self.name, self._load_metadata.original_version, self._load_metadata.disabled_settings
        )

    def with_new_defaults(self) -> Self:
        """Return this policy with the current defaults for the settings that migration disabled."""
        if not self._load_metadata.disabled_settings:
            return self
        explicit_fields = self.model_dump(exclude_unset=True)
        for setting_path in reversed(self._load_metadata.disabled_settings):
            *parents, name = setting_path.split(".")
            del reduce(getitem, parents, explicit_fields)[name]
        if self.detector and not self.detector.path:  # Replace an older bundled model.
            del explicit_fields["detector"]
        return self.model_validate(explicit_fields)

    def with_seal(self) -> Self:
        """Return a copy with every default set explicitly and `approval.seal` computed."""
        explicit_policy = self.model_validate(self.model_dump(exclude_none=True))
        explicit_policy._load_metadata = self._load_metadata
        approval = (explicit_policy.approval or Approval()).model_copy(
            update={"seal": compute_seal(explicit_policy)}
        )
        return explicit_policy.model_copy(update={"approval": approval})

    @property
    def is_seal_broken(self) -> bool:
        """Whether `approval.seal` differs from the content's seal. False if there is no seal."""
        seal = self.approval.seal if self.approval else None
        return seal is not None and seal != compute_seal(self)

    def to_yaml(self, directory: Path) -> str:
        """Serialize this policy for a file in `directory`, with paths relative to it.

        Defaults are included, so that an upgrade cannot change them.
        """
        data = self.model_dump(mode="json", exclude_none=True)
        pins = [data.get(name, {}) for name in ("langpack", "detector", "tokenizer")]
        for block in (*pins, *data.get("filters", {}).values()):
            if "path" in block:
                block["path"] = os.path.relpath(
                    os.path.realpath(block["path"]), directory.resolve()
                )
        return yaml.safe_dump(
            data, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
        )

    @property
    def all_thresholds(self) -> list[Threshold]:
        """The policy's thresholds, and those of its rules."""
        return [
            *self.thresholds,
            *(threshold for rule in self.rules or () for threshold in rule.thresholds or ()),
        ]

    @property
    def target_languages(self) -> tuple[str, ...]:
        """The primary subtags of the target languages, or `("any",)`."""
        return self._configured_languages or ("en",)

    @property
    def _configured_languages(self) -> tuple[str, ...] | None:
        pack_language = (
            parse_primary_language(self.langpack.language_tag) if self.langpack else None
        )
        gate_languages = self.gates.off_target_language.target_languages
        return gate_languages or ((pack_language,) if pack_language else None)

    def with_text_format(self, text_format: TextFormat | None) -> Self:
        """Return this policy with `text_format` set, or unchanged if `text_format` is None."""
        if text_format in (None, self.text_format):
            return self
        if self.approved:
            raise RefusalError(
                "text_format_fixed_by_approval",
                f"{self.name} was approved with text_format: {self.text_format}.",
                f"Remove --text-format, or profile with --text-format {text_format} and approve "
                "again.",
            )
        return self.model_copy(update={"text_format": text_format})

    def with_languages(self, languages: str) -> Self:
        """Return this policy with the target `languages` set, such as `en,de` or `any`."""
        try:
            targets = parse_target_languages(languages)
        except ValueError as error:
            remedy = "Give language codes, such as en,de, or any."
            raise RefusalError("unknown_language", f"{error}.", remedy) from error
        if self.approved and self._configured_languages not in (None, targets):
            raise RefusalError(
                "languages_fixed_by_approval",
                f"{self.name} was approved for {','.join(self.target_languages)}.",
                f"Use those languages, or approve it again with --languages {','.join(targets)}.",
            )
        gate = self.gates.off_target_language.model_copy(update={"target_languages": targets})
        gates = self.gates.model_copy(update={"off_target_language": gate})
        return self.with_settings(gates=gates)

    def with_min_words(self, min_words: int | None) -> Self:
        """Return this policy with a minimum word count of `min_words`. Rules still override it."""
        gate = self.gates.too_short
        threshold_minimums = [
            threshold.min for threshold in self.thresholds if threshold.signal == "word_count"
        ]
        if min_words is None or (threshold_minimums or [gate.min_word_count]) == [min_words]:
            return self
        if self.approved:
            cause = f"{self.name} was approved with a different minimum word count."
            remedy = f"Remove --min-words, or approve it again with --min-words {min_words}."
            raise RefusalError("min_words_fixed_by_approval", cause, remedy)
        gate = gate.model_copy(update={"min_word_count": min_words})
        thresholds = tuple(
            threshold.model_copy(update={"min": float(min_words)})
            if threshold.signal == "word_count"
            else threshold
            for threshold in self.thresholds
        )
        gates = self.gates.model_copy(update={"too_short": gate})
        return self.model_copy(update={"gates": gates, "thresholds": thresholds})

    def with_settings(self, **blocks: Any) -> Self:
        """Return a copy with `blocks` replaced, and reseal it if the seal was valid.

        Use it only for settings that an approval does not lock.
        """
        policy = self.model_copy(update=blocks)
        has_valid_seal = self.approval and self.approval.seal and not self.is_seal_broken
        return policy.with_seal() if has_valid_seal else policy
