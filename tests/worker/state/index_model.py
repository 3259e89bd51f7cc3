"""A model of what the index holds, given events in their true order. It shares no product code."""

from dataclasses import dataclass, field
from typing import NamedTuple

MAX_STALE_MS = 14 * 24 * 3600 * 1000


class Version(NamedTuple):
    """One version of a document. `serial` is unique."""

    serial: int
    text: str
    acl: str


@dataclass
class Document:
    """`version` is None if the document is deleted, or if it has left the index for good."""

    version: Version | None = None
    is_indexed: bool = False
    has_failed: bool = False
    stale_since: int | None = None
    is_released: bool = False
    # Whether a reviewer last released or rejected each text.
    decisions: dict[str, bool] = field(default_factory=dict)


class IndexModel:
    """`is_acceptable` tells whether the current policy keeps a text."""

    def __init__(self, is_acceptable):
        self.is_acceptable = is_acceptable
        self.documents = {}

    def get_document(self, name):
        return self.documents.setdefault(name, Document())

    def get_index(self):
        return {
            name: document.version
            for name, document in self.documents.items()
            if document.version and document.is_indexed
        }

    def update_document(self, name, version):
        document = self.get_document(name)
        document.version, document.has_failed, document.stale_since = version, False, None
        self._judge_document(document)

    def delete_document(self, name):
        self.get_document(name).version = None

    def fail_update(self, name, acl, now):
        """Apply an update without a text. `acl` is None if the record has no such field."""
        document = self.get_document(name)
        if document.version and acl not in (None, document.version.acl):
            document.version = None
        document.has_failed = True
        self._start_stale_period(document, now)

    def decide_version(self, name, version, *, is_released):
        document = self.get_document(name)
        document.decisions[version.text] = is_released
        if version == document.version:
            document.is_indexed = document.is_released = is_released

    def replay_index(self):
        for document in self.documents.values():
            if document.version and document.is_indexed and not document.is_released:
                document.is_indexed = self.is_acceptable(document.version.text)

    def reset_offsets(self, now):
        for document in self.documents.values():
            if document.version:
                self._judge_document(document)
                self._start_stale_period(document, now)

    def expire_versions(self, now):
        for document in self.documents.values():
            since = document.stale_since
            if document.is_indexed and since is not None and now >= since + MAX_STALE_MS:
                document.version = None

    def _judge_document(self, document):
        text = document.version.text
        document.is_indexed = document.decisions.get(text, self.is_acceptable(text))
        document.is_released = document.decisions.get(text, False)

    @staticmethod
    def _start_stale_period(document, now):
        if document.has_failed and document.is_indexed and document.stale_since is None:
            document.stale_since = now
