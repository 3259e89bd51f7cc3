"""Produces a seeded stream of records of every kind, and tracks those that the broker
acknowledged.
"""

import base64
import json
import random
import threading
from collections import Counter
from contextlib import contextmanager

from tests.faults.reference_model import IndexEffect, SentRecord
from tests.support.records import (
    EDGE_CASE_RECORDS,
    MENU,
    PROSE,
    generate_random_bytes,
    sample_sentences,
)

# The `max.message.bytes` of a trial's output topics. It is low, so that records at the limit are
# cheap to generate.
SIZE_LIMIT = 100_000
PARTITIONS = 4
_ACLS = ("staff", "staff", "staff", "hr")
DOCUMENT_COUNT, _HOST_COUNT = 500, 12
_RATE_LIMIT_PAGE = "Slow down\nYou have made too many requests. Please wait a minute and try again."
_UNUSABLE_CODES = ("missing_text", "invalid_json", "invalid_encoding")


class LoadGenerator(threading.Thread):
    """A thread that produces at a constant low rate, so that workers are never idle, and in bursts
    on demand.

    `sent_records` is keyed by (topic generation, partition, offset). `topic_ids` has the topic id
    of each generation.
    """

    def __init__(self, kafka, topic, seed, *, shared_keys):
        super().__init__(daemon=True)
        self.sent_records, self.topic_ids = {}, []
        self._kafka = kafka
        self._acknowledged_counts = Counter()
        self._records_by_content = {}
        self._errors = []
        self._topic = topic
        self._records = _RecordGenerator(random.Random(seed), shared_keys).generate_records()
        self._lock = threading.RLock()
        self._stop_event = threading.Event()
        self.connect()

    def connect(self):
        """Create a producer for a new generation of the topic, and record its topic id."""
        retry_settings = {"message.timeout.ms": 0, "reconnect.backoff.max.ms": 300}
        batch_settings = {"compression.type": "zstd", "batch.size": SIZE_LIMIT}
        self._producer = self._kafka.create_producer({**retry_settings, **batch_settings})
        self.topic_ids.append(self._kafka.fetch_topic_id(self._topic))

    def run(self):
        while not self._stop_event.wait(0.4):
            self.produce_burst(8)

    def produce_burst(self, count):
        with self._lock:
            for _ in range(count):
                record, partition = next(self._records)
                self._records_by_content[record.key, record.value] = record
                self._producer.produce(
                    self._topic, record.value, record.key, partition, on_delivery=self._on_delivery
                )
            self._producer.poll(0)

    @contextmanager
    def pause_production(self):
        """Flush the producer and block the background thread, so that only the caller produces."""
        with self._lock:
            self.flush()
            yield

    def flush(self):
        assert self._producer.flush(300) == 0
        assert not self._errors, self._errors[0]

    def collect_sent_records(self):
        """Add the current topic generation's records to `sent_records`, and return their count."""
        # Read offsets from the topic: a write that is retried during a failover has no offset in
        # its delivery report.
        messages = list(self._kafka.scan(self._topic, timeout=1800))
        stored_counts = Counter((message.key, message.value) for message in messages)
        # A retried write may be stored twice. The gate must then route both records.
        missing_count = (self._acknowledged_counts - stored_counts).total()
        assert not missing_count, (
            f"the input lacks {missing_count} of the records that were acknowledged"
        )
        self._acknowledged_counts.clear()
        for message in messages:
            position = len(self.topic_ids) - 1, message.partition, message.offset
            self.sent_records[position] = self._records_by_content[message.key, message.value]
        return len(messages)

    def finish(self):
        self._stop_event.set()
        self.join()
        self.flush()
        self.collect_sent_records()

    def _on_delivery(self, error, message):
        if error:
            self._errors.append(error)
        else:
            self._acknowledged_counts[message.key(), message.value()] += 1


class _RecordGenerator:
    """Generates (record, partition) pairs. A document's versions have the same partition.

    With `shared_keys`, a page's key is its host.
    """

    def __init__(self, rng, shared_keys):
        self._rng = rng
        self._shared_keys = shared_keys

    def generate_records(self):
        rng = self._rng
        small_cases = [
            name for name, (value, _) in EDGE_CASE_RECORDS.items() if len(value) < SIZE_LIMIT
        ]
        yield from map(self._make_page, range(50))
        yield from ((self._make_edge_case(name, None), 0) for name in EDGE_CASE_RECORDS)
        yield from (
            self._make_near_size_limit(0),
            self._make_raw_record(0, generate_random_bytes(SIZE_LIMIT), IndexEffect.FAIL),
        )
        while True:
            document_number, random_value = rng.randrange(DOCUMENT_COUNT), rng.random()
            if random_value < 0.03:
                yield self._make_raw_record(document_number, None, IndexEffect.DELETE)
            elif random_value < 0.08:
                key = rng.choice([_get_document_key(document_number), None])
                record = self._make_edge_case(rng.choice(small_cases), key)
                yield record, _get_partition(document_number) if record.document_key == key else 0
            elif random_value > 0.98:
                yield from self._make_purged_page(DOCUMENT_COUNT + rng.getrandbits(48))
            elif random_value < 0.084:
                yield self._make_near_size_limit(document_number)
            else:
                yield (
                    self._make_failed_crawl(document_number)
                    if random_value < 0.25
                    else self._make_page(document_number)
                )

    def _make_page(self, document_number, **members):
        text = self._rng.choice(
            [sample_sentences(self._rng, self._rng.randint(6, 12))] * 4 + [MENU, "Short."]
        )
        return self._make_json_record(
            document_number,
            IndexEffect.UPSERT,
            text=text,
            status=200,
            acl=self._rng.choice(_ACLS),
            **members,
        )

    def _make_purged_page(self, document_number):
        """Return a page, and its tombstone for another partition."""
        page, partition = self._make_page(document_number)
        tombstone, _ = self._make_raw_record(document_number, None, IndexEffect.PURGE)
        return (page, partition), (tombstone, (partition + 1) % PARTITIONS)

    def _make_failed_crawl(self, document_number):
        effect, members = self._rng.choice(
            [
                (IndexEffect.FAIL, {"status": 503, "text": "Service unavailable."}),
                (IndexEffect.FAIL, {"status": 429, "text": PROSE, "acl": "staff"}),
                (IndexEffect.FAIL, {"status": 200, "text": _RATE_LIMIT_PAGE, "acl": "hr"}),
                (IndexEffect.DELETE, {"status": 451, "text": PROSE}),
                (IndexEffect.FAIL, {"status": 500, "text": None}),
                (IndexEffect.FAIL, {"status": 200, "content": PROSE}),
                (IndexEffect.FAIL, {"status": 200, "text": _RATE_LIMIT_PAGE}),
                (IndexEffect.DELETE, {"status": 200, "text": "404 - Page not found"}),
                (IndexEffect.DELETE, {"status": 404, "text": PROSE}),
                (IndexEffect.DELETE, {"status": 410, "text": ""}),
                (IndexEffect.DELETE, {"status": 200, "text": None}),
            ]
        )
        return self._make_json_record(document_number, effect, **members)

    def _make_near_size_limit(self, document_number):
        padding = generate_random_bytes(
            SIZE_LIMIT + self._rng.randint(-3000, 500), self._rng.random()
        )
        if self._rng.random() < 0.5:
            return self._make_raw_record(document_number, padding, IndexEffect.FAIL)
        return self._make_page(document_number, padding=base64.b64encode(padding).decode())

    def _make_json_record(self, document_number, effect, **members):
        document_key = _get_document_key(document_number)
        value = json.dumps(
            {"doc_id": document_key.decode(), **members, "n": self._rng.getrandbits(64)}
        )
        key = b"host%d" % (document_number % _HOST_COUNT) if self._shared_keys else document_key
        return SentRecord(key, value.encode(), document_key, effect), _get_partition(
            document_number
        )

    def _make_raw_record(self, document_number, value, effect):
        """Return a record with the raw `value`.

        It has no readable id, so its key identifies the document.
        """
        return SentRecord(
            _get_document_key(document_number), value, _get_document_key(document_number), effect
        ), _get_partition(document_number)

    def _make_edge_case(self, case_name, key):
        value, issue_code = EDGE_CASE_RECORDS[case_name]
        effect = IndexEffect.FAIL if issue_code in _UNUSABLE_CODES else IndexEffect.UPSERT
        if case_name == "numeric id":
            return SentRecord(None, value, b"%d" % json.loads(value)["doc_id"], effect)
        return SentRecord(
            key, value, key, IndexEffect.DELETE if case_name == "null text" else effect
        )


def _get_document_key(document_number):
    return b"k%d" % document_number


def _get_partition(document_number):
    return document_number % _HOST_COUNT % PARTITIONS
