"""Workers' batch processors and review's decisions on in-memory topics, without a broker."""

import asyncio
from collections import defaultdict
from itertools import count
from types import SimpleNamespace

from aiokafka import ConsumerRecord

from stream_gate.kafka.output_records import OutputRecord, OutputTopic
from stream_gate.pipeline.records import Fields
from stream_gate.review.decisions.requests import DecisionBatcher, DecisionRequest
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.settings import ReviewSettings
from stream_gate.review.store.decision_store import DecisionHistory
from stream_gate.review.store.record_store import ItemState
from stream_gate.topics.routing import Router
from stream_gate.topics.state.duplicate_record import compute_owner_id
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.worker.batch import BatchContext, DueBatch, InputBatch, OrphanBatch
from stream_gate.worker.batch_decoder import BatchDecoder
from stream_gate.worker.batch_processor import BatchProcessor
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.state.decision_cache import DecisionCache
from stream_gate.worker.state.document_store import DocumentStore
from stream_gate.worker.state.shared_index import SharedDuplicateIndex
from stream_gate.worker.state.state_lookup import StateLookup
from stream_gate.worker.time_limit import TimeLimiter

PARTITIONS = range(3)
DAY_MS = 24 * 3600 * 1000


class Simulation:
    """A gate's topics and workers. `now` is the clock, and `gate` has the current policy."""

    def __init__(self, gate, topics, fields=None, volatile_fields=(), record_timeout=60):
        self.gate, self.topics, self.fields = gate, topics, fields or Fields()
        self.digester = FieldDigester(
            self.fields, volatile_fields, lambda: self.gate.pipeline.scanner
        )
        self.record_timeout = record_timeout
        self.now = 1_800_000_000_000
        self.logs, self.committed_offsets = defaultdict(list), defaultdict(int)
        self.metrics, self.sequence_numbers = WorkerMetrics(), count(1)
        names = [*topics.outputs, *topics.internal_topics]
        names += [topics.duplicates] if gate.pipeline.deduplicator else []
        compacted_names = f"{topics.prefix}.quarantine", topics.index
        outputs = {
            name: OutputTopic(name, len(PARTITIONS), is_compacted=name in compacted_names)
            for name in names
        }
        self.router = Router(
            topics, outputs, topic_ids=dict.fromkeys([*topics.inputs, *names], "id")
        )
        self.workers = []
        self.assign_partitions([0] * len(PARTITIONS))

    def assign_partitions(self, owners, *, restart=True):
        """Give each partition to the worker in `owners`. Undelivered batches are discarded."""
        if restart:
            self.workers = [SimulatedWorker(self) for _ in range(2)]
        for number, worker in enumerate(self.workers):
            worker.restore_state([index for index in PARTITIONS if owners[index] == number])
        for worker in self.workers:
            for partition in worker.partitions:
                worker.consume_records(self.topics.repartition, partition)

    def append_record(self, output, timestamp=None):
        """Append `output` to its partition, and return its offset."""
        topic, partition, key, value, headers = output
        log = self.logs[topic, partition]
        timestamp = self.now if timestamp is None else timestamp
        log.append(
            ConsumerRecord(
                topic, partition, len(log), timestamp, 0, key, value, None, 0, 0, headers
            )
        )
        return len(log) - 1

    def produce_input(self, key, value, partition=0, topic=None, timestamp=None):
        self.now += 1
        self.append_record(
            OutputRecord(topic or self.topics.inputs[0], partition, key, value, []), timestamp
        )

    def read_topic(self, topic):
        return [record for partition in PARTITIONS for record in self.logs[topic, partition]]

    def read_compacted_topic(self, topic):
        """Return the records of `topic` that compaction would retain, without tombstones."""
        records = {(record.partition, record.key): record for record in self.read_topic(topic)}
        return [record for record in records.values() if record.value is not None]

    def get_owner(self, partition):
        return next(worker for worker in self.workers if partition in worker.partitions)

    def run_until_idle(self):
        """Process and deliver all input, and everything that follows from it."""
        previous_count = None
        while previous_count != (record_count := sum(map(len, self.logs.values()))):
            previous_count = record_count
            for worker in self.workers:
                for partition in worker.partitions:
                    for topic in (self.topics.repartition, *self.topics.inputs):
                        worker.consume_records(topic, partition)
                worker.deliver_batches()
                worker.run_background_tasks()

    def decide_record(self, message, outcome):
        """Decide on the output `message` as review does, but with no check for a newer version."""
        settings = ReviewSettings(SimpleNamespace(registry=None), self.topics, self.fields)
        record = JudgedRecord.from_message(message, settings)
        action = record.verdict.action
        state = ItemState(
            record.verdict.doc_id,
            record.position,
            True,
            False,
            DecisionHistory([], record.id, action),
        )
        store = SimpleNamespace(
            settings=settings,
            action=action,
            topic=message.topic,
            get_state=lambda _: state,
            get_record=lambda _: record,
        )
        request = DecisionRequest(
            outcome=outcome, pipeline=self.gate.pipeline, reviewer="data-team", origin=action
        )
        batcher = DecisionBatcher(store, SimpleNamespace(settings=settings), request, [record.id])
        ((decision, outputs, describe_write),) = asyncio.run(batcher.prepare_entries(self.router))
        headers = describe_write(list(map(self.append_record, outputs)))
        value = decision.model_dump_json().encode()
        self.append_record(
            OutputRecord(self.topics.decisions, 0, decision.id.encode(), value, headers)
        )


class SimulatedWorker:
    def __init__(self, simulation):
        self._simulation = simulation
        self.store = DocumentStore(14 * DAY_MS)
        self._lookup = StateLookup(self.store, DecisionCache(simulation.topics.identity))
        if simulation.router.duplicates_topic:
            self._lookup.shared_index = SharedDuplicateIndex(1000)
        self._processor = BatchProcessor(
            BatchDecoder(simulation.fields, "gate"),
            simulation.digester,
            simulation,
            None,
            self._lookup,
            TimeLimiter(simulation.record_timeout),
            simulation.metrics,
        )
        self._tail_positions = defaultdict(int)

    def restore_state(self, partitions):
        simulation = self._simulation
        self.partitions, self._undelivered_batches = partitions, []
        self._positions = simulation.committed_offsets.copy()
        self.store.assign_partitions(simulation.router, partitions)
        cache = self.store.cache
        cache.retain_partitions(partitions)
        for partition in partitions:
            log = simulation.logs[simulation.topics.state, partition]
            cache.load_records(log[cache.positions.get(partition, 0) :])
            cache.positions[partition] = len(log)
        self.store.reset_review_writes()
        self._sync_duplicates()

    def consume_records(self, topic, partition, max_count=1000):
        """Process the next records of a partition, without delivering their outputs."""
        position = self._positions[topic, partition]
        if records := self._simulation.logs[topic, partition][position : position + max_count]:
            self._positions[topic, partition] += len(records)
            self._process_batch(InputBatch(records), {(topic, partition): position + len(records)})

    def deliver_batches(self):
        simulation = self._simulation
        for batch, offsets in self._undelivered_batches:
            output_offsets = self._append_records(batch.outputs)
            self._append_records(batch.state_outputs)
            for updates in batch.row_updates:
                records = updates.build_records(simulation.router, output_offsets)
                updates.mark_delivered(self._append_records(records))
            simulation.committed_offsets |= offsets
            for counts in batch.counts:
                simulation.metrics.record_batch(counts)
        self._undelivered_batches = []

    def run_background_tasks(self):
        simulation = self._simulation
        self._process_batch(DueBatch(), {})
        self.deliver_batches()
        if shared_index := self._sync_duplicates():
            owners = [
                compute_owner_id(simulation.topics.repartition, partition)
                for partition in self.partitions
            ]
            config_hash = simulation.gate.pipeline.deduplicator.config_hash
            log = simulation.logs[simulation.topics.duplicates, 0]
            if owners and (
                offsets := shared_index.index.find_orphans(
                    config_hash, owners, exclude_owners=False
                )
            ):
                self._process_batch(OrphanBatch([log[offset] for offset in offsets]), {})
                self.deliver_batches()
        self.store.sync_rows(simulation.router, simulation.now)

    def _sync_duplicates(self):
        if shared_index := self._lookup.shared_index:
            shared_index.load_records(self._tail_topic(self._simulation.topics.duplicates))
            shared_index.resolve_pending(shared_index.last_sequence_number)
        return shared_index

    def _process_batch(self, batch, offsets):
        simulation = self._simulation
        self._lookup.load_decisions(self._tail_topic(simulation.topics.decisions))
        context = BatchContext(
            simulation.router,
            "gate",
            next(simulation.sequence_numbers),
            simulation.now,
            lambda: False,
            self._read_locations,
        )
        self._undelivered_batches.append((self._processor.process_batch(batch, context), offsets))

    def _read_locations(self, locations):
        topics = {
            topic_hash: name for name, topic_hash in self._simulation.router.topic_hashes.items()
        }
        positions = [(entry.topic_hash, entry.partition, entry.offset) for entry in locations]
        return {
            entry: self._simulation.logs[topics[entry[0]], entry[1]][entry[2]]
            for entry in positions
        }

    def _tail_topic(self, topic):
        records = self._simulation.logs[topic, 0][self._tail_positions[topic] :]
        self._tail_positions[topic] += len(records)
        return records

    def _append_records(self, outputs):
        return {id(output): self._simulation.append_record(output) for output in outputs}
