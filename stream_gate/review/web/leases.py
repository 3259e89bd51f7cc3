"""Per-tab leases on documents, so that two reviewers get different documents.

Leases only avoid duplicate work. The Kafka transaction prevents duplicate decisions.
"""

import time
from typing import NamedTuple

# The page renews its lease on each poll. After a decision, the lease must outlast the undo window.
_LEASE_SECONDS = 15.0


class _Visit(NamedTuple):
    item_id: str
    tab_id: str
    reviewer: str
    expires_at: float


class LeaseTable:
    """The lease on each document, and the document that each tab has open."""

    def __init__(self) -> None:
        self._leases_by_item: dict[str, _Visit] = {}
        self._visits_by_tab: dict[str, _Visit] = {}

    def is_available(self, item_id: str, tab_id: str) -> bool:
        """Return whether no tab other than `tab_id` holds the lease on `item_id`."""
        lease = self._leases_by_item.get(item_id)
        return not lease or lease.tab_id == tab_id or lease.expires_at <= time.monotonic()

    def record_visit(self, item_id: str, tab_id: str, reviewer: str) -> list[str]:
        """Record that `tab_id` has `item_id` open, and give it the lease if that is available.

        Return the reviewers whose other tabs hold the lease, or have `item_id` open.
        """
        self._leases_by_item = _remove_expired(self._leases_by_item)
        self._visits_by_tab = _remove_expired(self._visits_by_tab)
        if tab_id:
            visit = _Visit(item_id, tab_id, reviewer, time.monotonic() + _LEASE_SECONDS)
            self._visits_by_tab[tab_id] = visit
            if self.is_available(item_id, tab_id):
                self._leases_by_item[item_id] = visit
        visits = (*self._leases_by_item.values(), *self._visits_by_tab.values())
        return sorted(
            {
                visit.reviewer
                for visit in visits
                if visit.item_id == item_id and visit.tab_id != tab_id
            }
        )


def _remove_expired(visits: dict[str, _Visit]) -> dict[str, _Visit]:
    now = time.monotonic()
    return {key: visit for key, visit in visits.items() if visit.expires_at > now}
