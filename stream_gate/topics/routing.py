"""Routing of verdicts and deletions to output topics and partitions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

from aiokafka import ConsumerRecord

from stream_gate.core.errors import GateError
from stream_gate.core.verdict import VERDICT_KEY, QualityAction, Verdict, VerdictColumns
from stream_gate.kafka.connection import MAX_REQUEST_BYTES
from stream_gate.kafka.output_records import (
    Header,
    OutputRecord,
    OutputTopic,
    compute_max_batch_size,
)
from stream_gate.pipeline.encoding import to_json
from stream_gate.pipeline.steps.previous_version import has_deletion_issue
from stream_gate.topics.erasure.surrogate_keys import (
    SurrogateKey,
    get_distinct_id,
    is_unique_document_key,
    should_erase_document,
)
from stream_gate.topics.headers import (
    DOC_ID_HEADER,
    ID_HEADER,
    INDEX_KEY_HEADER,
    INDEX_PARTITION_HEADER,
    INDEX_TOPIC_HEADER,
    KEEPS_PREVIOUS_HEADER,
    KEY_HEADER,
    ROW_KEY_HEADER,
    SOURCE_KEY_HEADER,
    SourcePosition,
    build_verdict_headers,
    strip_gate_headers,
)
from stream_gate.topics.identity import KeyScope, get_key_value
from stream_gate.topics.names import Topics
from stream_gate.topics.state.row import ROW_KEY_BYTES, compute_row_key, hash_topic

POINTER_KEY = "source_record"
_MAX_POINTER_ID_LENGTH = 256
_ROW_KEY_PATTERN = re.compile(b"[0-9a-f]{%d}" % (2 * ROW_KEY_BYTES))
_PARTITION_PATTERN = re.compile(rb"\d{1,9}")
_MAX_GATE_HEADER_BYTES = 8192  # Upper bound, excluding values copied from the record.


class Envelope(NamedTuple):
    """The metadata that an input record passes to its outputs.

    `headers` excludes the gate's headers. `id` is set if it, and not `key`, identifies the
    document. `url` is set if the record has no id, and may share its key with other pages. The
    other fields are set only if they differ from the defaults, which follow from `name`.
    """

    source: SourcePosition
    key: bytes | None
    headers: list[Header]
    id: bytes | None = None
    row_key: bytes | None = None
    index_key: bytes | None = None
    index_partition: int | None = None
    url: str | None = None

    @classmethod
    def from_output(cls, record: ConsumerRecord) -> Self:
        """Parse an output `record`.

        If the gate did not write it, its own position is the source.
        """
        source, gate_headers = SourcePosition.from_headers(record.headers), dict(record.headers)
        if not source or max(map(abs, source[1:4])) >= 2**62:
            source = SourcePosition.from_record(record)
        row_key = gate_headers.get(ROW_KEY_HEADER) or b""
        partition = gate_headers.get(INDEX_PARTITION_HEADER) or b""
        return cls(
            source,
            gate_headers.get(KEY_HEADER, gate_headers.get(SOURCE_KEY_HEADER, record.key)),
            strip_gate_headers(record.headers),
            gate_headers.get(ID_HEADER),
            bytes.fromhex(row_key.decode()) if _ROW_KEY_PATTERN.fullmatch(row_key) else None,
            gate_headers.get(INDEX_KEY_HEADER),
            int(partition) if _PARTITION_PATTERN.fullmatch(partition) else None,
        )

    def to_headers(self, gate_headers: Sequence[Header] = ()) -> list[Header]:
        """Return an output's headers, from which `from_output` restores this envelope."""
        headers = [*self.headers, *gate_headers, *self.source.to_headers()]
        if self.id:
            headers.append((ID_HEADER, self.id))
        if self.row_key:
            headers.append((ROW_KEY_HEADER, self.row_key.hex().encode()))
        if self.index_key is not None:
            headers.append((INDEX_KEY_HEADER, self.index_key))
        if self.index_partition is not None:
            headers.append((INDEX_PARTITION_HEADER, b"%d" % self.index_partition))
        return headers

    @property
    def name(self) -> bytes | None:
        """The document's identity, or None if it has neither a key nor an id."""
        return self.id or self.key

    def get_row_key(self) -> bytes | None:
        """Return the document's key on the state topic, or None if it has no identity."""
        name = self.name
        return self.row_key or (None if name is None else compute_row_key(name))

    def get_index_key(self) -> bytes | None:
        return self.name if self.index_key is None else self.index_key


def resolve_row_key(topics: Topics, name: bytes | None, source: SourcePosition) -> bytes | None:
    """Return the state topic's key for the document `name` from `source`, or None for no name."""
    scope = source.topic if topics.key_scope is KeyScope.TOPIC else ""
    return None if name is None else compute_row_key(get_key_value(name), scope)


@dataclass(frozen=True)
class Router:
    """A builder of output records. `outputs` maps each provisioned topic's name to its limits."""

    topics: Topics
    outputs: Mapping[str, OutputTopic]
    compression: str = "zstd"
    max_request_bytes: int = MAX_REQUEST_BYTES
    topic_ids: Mapping[str, str] = field(default_factory=dict)

    @property
    def duplicates_topic(self) -> OutputTopic | None:
        return self.outputs.get(self.topics.duplicates)

    @cached_property
    def quarantine_topic(self) -> str:
        return self.topics.quarantine

    @cached_property
    def topic_hashes(self) -> dict[str, int]:
        """The `Location.topic_hash` of each topic."""
        return {name: hash_topic(name, self.topic_ids.get(name, "")) for name in self.outputs}

    def get_index_partition(self, envelope: Envelope) -> int:
        """Return the partition of the document of `envelope` on the index topic, or 0 if none."""
        if not self.topics.index:
            return 0
        topic = self.outputs[self.topics.index]
        if envelope.index_partition is not None:
            return envelope.index_partition % topic.partition_count
        if envelope.id:
            return topic.hash_id_to_partition(envelope.id)
        return topic.map_source_partition(envelope.source.partition)

    def route_documents(
        self, envelopes: Sequence[Envelope], values: Sequence[bytes], verdicts: VerdictColumns
    ) -> list[list[OutputRecord] | None]:
        """Return the outputs of each judged or reviewed record, or None if it exceeds a size limit.

        `values` must already contain the serialized `verdicts`. A record's first output is the one
        for its action's topic.
        """
        index_topic = self.topics.index
        topic_by_action = {action: self.topics.get_action_topic(action) for action in QualityAction}
        # Keys and headers repeat parts of a record, such as its id, but the total is less than 4
        # times its size.
        max_unchecked_bytes = (
            min(topic.batch_bytes for topic in self.outputs.values()) - _MAX_GATE_HEADER_BYTES
        ) // 4
        outputs_by_row = []
        rows = zip(envelopes, values, verdicts.action, build_verdict_headers(verdicts), strict=True)
        for row, (envelope, value, action, gate_headers) in enumerate(rows):
            doc_id, keeps_previous = verdicts.doc_id[row], verdicts.keeps_previous[row]
            document_key = envelope.get_index_key()
            values_by_topic: dict[str, bytes | None] = {topic_by_action[action]: value}
            if keeps_previous:
                gate_headers.append((KEEPS_PREVIOUS_HEADER, b"true"))
            if index_topic and action.kept:
                if not keeps_previous:
                    values_by_topic[index_topic] = value
            elif index_topic:
                # Review uses this header to also write a released document to the index topic.
                gate_headers.append((INDEX_TOPIC_HEADER, index_topic.encode()))
                if document_key is not None and not keeps_previous:
                    values_by_topic[index_topic] = None
            issues = verdicts.issues[row]
            if (
                issues
                and document_key is not None
                and has_deletion_issue(issues)
                and should_erase_document(verdicts[row])
            ):
                values_by_topic[self.quarantine_topic] = None
            is_version = not (keeps_previous or verdicts.review[row])
            outputs = self._build_outputs(
                envelope, values_by_topic, gate_headers, doc_id, is_version=is_version
            )
            size = (
                compute_max_batch_size(envelope.key, value, envelope.headers)
                + len(envelope.id or b"")
                + len(envelope.index_key or b"")
            )
            outputs_by_row.append(
                outputs if size <= max_unchecked_bytes or self._is_within_limits(outputs) else None
            )
        return outputs_by_row

    def route_tombstone(
        self, envelope: Envelope, *, is_superseded: bool = False
    ) -> list[OutputRecord] | None:
        """Return a tombstone for every output topic, since any may contain an earlier version.

        The index topic gets none if the deletion `is_superseded`. Return None if the
        tombstones exceed a size limit.
        """
        changes_index = envelope.name is not None and not is_superseded
        topic_names = self.topics.outputs if changes_index else self.topics.action_topics
        headers: list[Header] = [(KEEPS_PREVIOUS_HEADER, b"true")] if is_superseded else []
        values_by_topic: dict[str, bytes | None] = dict.fromkeys(topic_names)
        for candidate_envelope in (envelope, envelope._replace(headers=[])):
            outputs = self._build_outputs(
                candidate_envelope, values_by_topic, headers, None, is_version=not is_superseded
            )
            if self._is_within_limits(outputs):
                return outputs
        return None

    def route_pointer(self, envelope: Envelope, verdict: Verdict) -> list[OutputRecord]:
        """Return pointer records with the position of an input record that cannot be forwarded."""
        verdict = replace(verdict, doc_id=verdict.doc_id[:_MAX_POINTER_ID_LENGTH], clean_text=None)
        record = {POINTER_KEY: envelope.source.to_dict(), VERDICT_KEY: verdict.to_dict()}
        value, verdicts = to_json(record).encode(), VerdictColumns.from_verdicts([verdict])
        # The headers, the key or the id may be what exceeds the limit.
        for candidate_envelope in (
            envelope,
            envelope._replace(headers=[]),
            Envelope(envelope.source, None, []),
        ):
            (outputs,) = self.route_documents([candidate_envelope], [value], verdicts)
            if outputs:
                return outputs
        topic_names = " or ".join(
            filter(None, [self.topics.get_action_topic(verdict.action), self.topics.index])
        )
        cause = f"{topic_names} cannot hold even a pointer record for {envelope.source}."
        raise GateError("produce_refused", cause, "Raise the topic's max.message.bytes.")

    def _is_within_limits(self, outputs: list[OutputRecord]) -> bool:
        return all(
            self.outputs[output.topic].can_accept(output, self.compression) for output in outputs
        )

    def _build_outputs(
        self,
        envelope: Envelope,
        values_by_topic: Mapping[str, bytes | None],
        gate_headers: list[Header],
        doc_id: str | None,
        *,
        is_version: bool = True,
    ) -> list[OutputRecord]:
        source, key, document_id = envelope.source, envelope.key, envelope.id
        headers = envelope.to_headers(gate_headers)
        outputs = []
        for topic_name, value in values_by_topic.items():
            topic = self.outputs[topic_name]
            if (
                topic_name == self.topics.index
                and (index_key := envelope.get_index_key()) is not None
            ):
                partition = self.get_index_partition(envelope)
                index_headers = (
                    headers if index_key == key else [*headers, (SOURCE_KEY_HEADER, key)]
                )
                outputs.append(OutputRecord(topic_name, partition, index_key, value, index_headers))
                continue
            output = OutputRecord(
                topic_name, topic.map_source_partition(source.partition), key, value, headers
            )
            if topic_name == self.quarantine_topic:
                output = self._apply_quarantine_key(output, envelope, doc_id, is_version=is_version)
            elif topic.is_compacted and (document_id or key is None):
                # A compacted topic rejects a record without a key, and retains one record per key.
                compaction_key = document_id or (doc_id or str(source)).encode(errors="replace")
                output = output._replace(
                    key=compaction_key, headers=[*headers, (SOURCE_KEY_HEADER, key)]
                )
            outputs.append(output)
        return outputs

    def _apply_quarantine_key(
        self, output: OutputRecord, envelope: Envelope, doc_id: str | None, *, is_version: bool
    ) -> OutputRecord:
        """Return `output` with a key under which compaction cannot remove another document."""
        doc_id = envelope.url or doc_id
        # The worker can erase a record by its key only if each version has that key.
        is_version = is_version and (output.value is None or envelope.row_key is None)
        distinct_id = get_distinct_id(self.topics, envelope.name, doc_id)
        if distinct_id and output.value is None:
            output = output._replace(headers=[*output.headers, (DOC_ID_HEADER, distinct_id)])
        has_unique_key = is_version and is_unique_document_key(self.topics, envelope.key, doc_id)
        if has_unique_key or not self.outputs[output.topic].is_compacted:
            return output
        return SurrogateKey.from_document(
            envelope.source, envelope.name, distinct_id
        ).apply_to_output(output)
