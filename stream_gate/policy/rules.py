"""A policy's `rules`: their match conditions, and the settings that they override."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_serializer, field_validator

from stream_gate.core.document import list_domain_suffixes, to_label
from stream_gate.core.verdict import ACTIONS
from stream_gate.policy.blocks import (
    Bands,
    Cleaning,
    ConfigBlock,
    Domains,
    Gates,
    Penalties,
    SensitiveData,
    Threshold,
)
from stream_gate.text.language_tags import parse_primary_language

MAX_RULES = 100


def normalize_value(value: object) -> str | None:
    """Return `value` as a case-folded string, so that comparisons ignore its JSON type and case."""
    text = str(value) if isinstance(value, bool) else to_label(value)
    return text and text.casefold()


def _normalize_values(raw_value: object) -> object:
    values = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
    return [value if isinstance(value, dict | list) else normalize_value(value) for value in values]


ConditionValues = Annotated[
    tuple[str | None, ...], BeforeValidator(_normalize_values), Field(min_length=1)
]


class Rule(ConfigBlock):
    """Setting overrides for documents that have one of the listed values in every `when` field."""

    name: str = Field(pattern=r"^\w[\w.-]{0,63}$")
    when: dict[str, ConditionValues] = Field(min_length=1)
    cleaning: Cleaning | None = None
    thresholds: tuple[Threshold, ...] | None = None
    bands: Bands | None = None
    gates: Gates | None = None
    penalties: Penalties | None = None

    @field_validator("when")
    @classmethod
    def _normalize_language_tags(
        cls, when: dict[str, ConditionValues]
    ) -> dict[str, ConditionValues]:
        if "language" not in when:
            return when
        if invalid_tags := [
            tag for tag in when["language"] if tag and not parse_primary_language(tag)
        ]:
            raise ValueError(f"{invalid_tags[0]!r} is not a language code")
        return when | {
            "language": tuple(tag and parse_primary_language(tag) for tag in when["language"])
        }

    @field_serializer("cleaning", "bands", "gates", "penalties")
    def _serialize_set_fields(self, block: ConfigBlock | None) -> dict[str, Any] | None:
        """Serialize `block` without defaults, which would override the policy on reload."""
        return None if block is None else block.model_dump(mode="json", exclude_unset=True)

    def merge_gates(self, base: Gates) -> Gates:
        """Return the gates `base` with this rule's overrides applied.

        Raise `ValueError` if the rule makes `domains` or `sensitive_data` less strict.
        """
        gates = merge_blocks(base, self.gates)
        restricted_gates = {
            "domains": _merge_domains(base.domains, gates.domains),
            "sensitive_data": _merge_sensitive_data(base.sensitive_data, gates.sensitive_data),
        }
        if loosened_names := [name for name, gate in restricted_gates.items() if gate is None]:
            raise ValueError(
                f"the rule {self.name} loosens {loosened_names[0]}. A rule can only make that gate "
                "stricter, because producers control the fields that select a rule"
            )
        return gates.model_copy(update=restricted_gates)


def merge_blocks[Block: ConfigBlock](base: Block, override: Block | None) -> Block:
    """Return `base` updated with the fields that are explicitly set in `override`."""
    if override is None:
        return base
    merged_fields = base.model_dump()
    for key, value in override.model_dump(exclude_unset=True).items():
        merged_fields[key] = merged_fields[key] | value if isinstance(value, dict) else value
    return base.model_validate(merged_fields)


def _merge_domains(base: Domains, override: Domains) -> Domains | None:
    """Return `override` with both block lists merged, or None if it is less strict than `base`."""
    allowed_domains = set(base.allow)
    is_subset = override.allow and all(
        allowed_domains.intersection(list_domain_suffixes(host)) for host in override.allow
    )
    if (
        _is_less_strict(override, base)
        or set(override.block) < set(base.block)
        or (allowed_domains and not is_subset)
    ):
        return None
    return override.model_copy(update={"block": tuple(sorted({*base.block, *override.block}))})


def _merge_sensitive_data(base: SensitiveData, override: SensitiveData) -> SensitiveData | None:
    """Return `override` plus the kinds and patterns of `base`, or None if it is less strict."""
    patterns = override.patterns | base.patterns
    if (
        _is_less_strict(override, base)
        or override.redact < base.redact
        or set(override.find) < set(base.find)
        or not set(override.allow) <= set(base.allow)
        or any(patterns[kind] != pattern for kind, pattern in override.patterns.items())
    ):
        return None
    return override.model_validate(
        dict(override) | {"find": base.find + override.find, "patterns": patterns}
    )


def _is_less_strict(override: Domains | SensitiveData, base: Domains | SensitiveData) -> bool:
    return ACTIONS.index(override.action) < ACTIONS.index(base.action)
