"""Decisions read from Kafka, and markers that are not yet written to it.

A marker is a superseded or unverified decision, which review generates itself.
"""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from stream_gate.core.verdict import QualityAction
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.names import Topics
from stream_gate.topics.state.decision_record import Decision, compute_record_id


class DecisionHistory(NamedTuple):
    """A record's decisions, oldest first. `next_id` is the id for its next decision."""

    decisions: list[Decision]
    next_id: str
    current_action: QualityAction

    @property
    def last_decision(self) -> Decision | None:
        return self.decisions[-1] if self.decisions else None

    @property
    def routing_decisions(self) -> list[Decision]:
        """The decisions that routed the record to a topic."""
        return [decision for decision in self.decisions if decision.action]


class DecisionStore:
    def __init__(self, database: sqlite3.Connection, topics: Topics) -> None:
        self._execute = database.execute
        self._topics = topics

    def put_decision(self, decision: Decision, *, is_published: bool) -> None:
        """Store `decision`. A final decision is replaced only by a published final decision."""
        if (
            not (is_published and decision.is_final)
            and (existing := self.get_decision(decision.id))
            and existing.is_final
        ):
            return
        row = (
            decision.id,
            decision.outcome,
            decision.time,
            is_published,
            decision.model_dump_json(),
        )
        self._execute("REPLACE INTO decisions VALUES (?, ?, ?, ?, ?)", row)

    def get_decision(self, item_id: str) -> Decision | None:
        return next(self._query_decisions("id = ?", item_id), None)

    def get_history(
        self, item_id: str, source: SourcePosition, action: QualityAction
    ) -> DecisionHistory:
        """Return the history of `item_id`, following each decision to the record that it wrote."""
        decisions_by_id: dict[str, Decision] = {}
        while item_id not in decisions_by_id and (decision := self.get_decision(item_id)):
            decisions_by_id[item_id] = decision
            if decision.action:
                action = decision.action
                item_id = compute_record_id(
                    self._topics.get_action_topic(action), source, decision.time
                )
        return DecisionHistory(list(decisions_by_id.values()), item_id, action)

    def iter_manual_decisions(self, limit: int = -1, item_sql: str = "") -> Iterator[Decision]:
        """Return up to `limit` decisions made by reviewers, newest first.

        With the SQL condition `item_sql`, return only decisions on the cached items that match it.
        """
        condition = "+outcome IN ('released', 'rejected', 'removed')"
        if item_sql:
            condition += (
                f" AND EXISTS (SELECT 1 FROM items WHERE items.id = decisions.id AND {item_sql})"
            )
        return self._query_decisions(f"{condition} ORDER BY time DESC, id DESC LIMIT ?", limit)

    def get_pending_markers(self, limit: int) -> list[Decision]:
        """Return up to `limit` markers that are not yet written to Kafka."""
        return list(self._query_decisions("recorded = 0 LIMIT ?", limit))

    def count_by_outcome(self) -> dict[str, int]:
        query = "SELECT outcome, count(*) FROM decisions WHERE recorded = 1 GROUP BY outcome"
        return dict(self._execute(query).fetchall())

    def _query_decisions(self, condition: str, value: object) -> Iterator[Decision]:
        for (body,) in self._execute(f"SELECT body FROM decisions WHERE {condition}", (value,)):
            yield Decision.model_validate_json(body)
