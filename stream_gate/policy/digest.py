"""Computes the policy digest that every verdict includes."""

import json

from stream_gate.core.digests import compute_sha256
from stream_gate.policy.check_builder import build_placeholder_threshold
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.validation import PolicyResources
from stream_gate.signals.registry import SIGNALS_VERSION


def compute_policy_digest(policy: QualityPolicy, resources: PolicyResources) -> str:
    """Return a hash of exactly the settings and `resources` that affect verdicts.

    Approval metadata and file paths are excluded.
    """
    settings = policy.model_dump(
        mode="json", include={"cleaning", "bands", "gates", "penalties", "thresholds"}
    )
    settings["gates"]["off_target_language"]["target_languages"] = policy.target_languages
    # The placeholder affects no verdict.
    if policy.thresholds == (build_placeholder_threshold(policy.gates),):
        settings["thresholds"] = []
    settings["text_format"] = policy.text_format
    if policy.duplicates:
        settings["duplicates"] = policy.duplicates.model_dump(mode="json")
    settings["signals"] = SIGNALS_VERSION
    if policy.rules:
        settings["rules"] = [rule.model_dump(mode="json") for rule in policy.rules]
    for name in ("detector", "pack", "tokenizer"):
        resource = getattr(resources, name)
        settings[name] = resource.content_hash if resource else None
    for name in resources.filters.keys() & {
        threshold.signal for threshold in policy.all_thresholds
    }:
        settings[f"filter:{name}"] = resources.filters[name].content_hash
    return compute_sha256(json.dumps(settings, sort_keys=True).encode())
