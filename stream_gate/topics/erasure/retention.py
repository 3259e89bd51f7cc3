"""Topic retention settings, which erase a deleted text from all topics within 30 days."""

from stream_gate.core.verdict import QualityAction
from stream_gate.topics.names import Topics

DAY_MS = 24 * 3600 * 1000
UNLIMITED_RETENTION_CONFIG = {"retention.ms": "-1", "retention.bytes": "-1"}
# A broker deletes and compacts only closed segments, and by default rolls a segment after 7 days.
_DAILY_SEGMENT_CONFIG = {"segment.ms": str(DAY_MS)}
DEFAULT_RETENTION_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": str(7 * DAY_MS),
    **_DAILY_SEGMENT_CONFIG,
}
MAX_RETENTION_CONFIG = {**DEFAULT_RETENTION_CONFIG, "retention.ms": str(28 * DAY_MS)}
COMPACTED_CONFIG = {
    "cleanup.policy": "compact",
    "max.compaction.lag.ms": str(7 * DAY_MS),
    # A stale review cache or indexer needs the tombstones to detect deletions.
    "delete.retention.ms": str(365 * DAY_MS),
    **UNLIMITED_RETENTION_CONFIG,
    **_DAILY_SEGMENT_CONFIG,
}

# A worker reads every tombstone when it restores a partition, so their retention is short.
STATE_TOPIC_CONFIG = {
    **COMPACTED_CONFIG,
    "delete.retention.ms": str(DAY_MS),
    "segment.bytes": str(2**26),
}


def build_topic_configs(topics: Topics) -> dict[str, dict[str, str]]:
    """Return the initial configuration of each topic that every worker writes."""
    overrides = {
        topics.quarantine: COMPACTED_CONFIG,
        topics.get_action_topic(QualityAction.REJECT): MAX_RETENTION_CONFIG,
        topics.index: COMPACTED_CONFIG,
        # Workers delete its records. One that expires before it is read would be lost.
        topics.repartition: MAX_RETENTION_CONFIG,
        topics.state: STATE_TOPIC_CONFIG,
    }
    names = *topics.outputs, *topics.internal_topics
    return {name: overrides.get(name, DEFAULT_RETENTION_CONFIG) for name in names}
