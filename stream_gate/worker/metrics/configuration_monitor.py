"""Warnings about options and rules that do not fit the input."""

import logging
from collections.abc import Sequence

from stream_gate.gate import Gate
from stream_gate.runtime.logs import LogThrottle
from stream_gate.topics.identity import KEY_COLLISION_REMEDY, SHARED_KEY_REMEDY
from stream_gate.worker.metrics.worker_metrics import BatchCounts

log = logging.getLogger(__name__)

# A stream has no end, so rules are checked once, after this many documents under one policy.
RULE_CHECK_DOCUMENT_COUNT = 10_000


class ConfigurationMonitor:
    def __init__(self) -> None:
        self._log_throttle = LogThrottle()
        self._has_reported_ids = False
        self._gate: Gate | None = None
        self._document_count = 0
        self._unmatched_rules: set[str | None] = set()

    def check_identities(self, counts: BatchCounts) -> None:
        if counts.shared_keys and self._log_throttle.should_log("shared_key"):
            message = "shared_key: several ids or URLs share the key at %s. %s"
            log.warning(message, counts.shared_keys[0], SHARED_KEY_REMEDY)
        if counts.key_collisions and self._log_throttle.should_log("key_collision"):
            message = "key_collision: another input topic also has the key at %s. %s"
            log.warning(message, counts.key_collisions[0], KEY_COLLISION_REMEDY)
        if counts.unidentified_sources and not self._has_reported_ids:
            self._has_reported_ids = True
            log.warning(
                "generated_ids: the document at %s has neither a key nor an id, so an id was "
                "generated from its text. An index can never replace or delete such documents. "
                "Give them a Kafka key, or set --id-field.",
                counts.unidentified_sources[0],
            )

    def check_rules(self, gate: Gate, matched_rules: Sequence[str | None]) -> None:
        """Count the documents that `gate` judged, which have one of `matched_rules` each."""
        if gate is not self._gate:
            self._gate, self._document_count = gate, 0
            self._unmatched_rules = {rule.name for rule in gate.policy.rules or ()}
        if not self._unmatched_rules:
            return
        self._unmatched_rules.difference_update(matched_rules)
        self._document_count += len(matched_rules)
        if self._document_count >= RULE_CHECK_DOCUMENT_COUNT:
            for name in sorted(self._unmatched_rules, key=str):
                log.warning(
                    "rule_unmatched: the rule %r matched none of this worker's first %d records. "
                    "Check its `when` conditions.",
                    name,
                    self._document_count,
                )
            self._unmatched_rules.clear()
