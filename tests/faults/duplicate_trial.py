"""A trial with duplicates, edits and deletions in its input, under a policy with `duplicates`."""

import json
import random
import time
from contextlib import suppress
from dataclasses import dataclass

from tests.faults.load_generator import PARTITIONS, LoadGenerator
from tests.faults.reference_model import IndexEffect, SentRecord
from tests.faults.trial import Trial
from tests.support.articles import generate_article
from tests.support.records import get_source_position
from tests.support.server_utils import wait_until
from tests.support.worker import get_output_topics

_DOCUMENT_COUNT, _LATE_SECONDS = 300, 5


@dataclass
class DuplicateTrialResult:
    """The counts from a duplicate trial.

    `lost_count` counts live contents that are not indexed, and `stale_count` indexed versions that
    are not live.

    `late_count` counts exact duplicates sent over five seconds after an original that is never
    updated. While the original's partition is unassigned, a duplicate may be judged first and kept.
    `after_indexing_count` counts those sent over five seconds after the original was indexed.
    """

    record_count: int
    content_count: int
    lost_count: int
    stale_count: int
    late_count: int
    late_stopped_count: int
    after_indexing_count: int
    after_indexing_stopped_count: int
    reprocessed_count: int

    @property
    def meets_guarantees(self):
        return (
            self.lost_count + self.stale_count == 0
            and self.after_indexing_stopped_count >= 0.99 * self.after_indexing_count > 0
        )


class _DuplicateLoadGenerator(LoadGenerator):
    def __init__(self, kafka, topic, seed, **settings):
        super().__init__(kafka, topic, seed, **settings)
        self._records = self._generate_records(random.Random(seed))

    def _generate_records(self, rng):
        """Yield (record, partition) pairs.

        Contents are sampled from a sliding window, so the originals of each content are eventually
        overwritten.
        """
        anchors = []
        for sequence_number in range(10**9):
            random_value, doc_id = rng.random(), f"k{rng.randrange(_DOCUMENT_COUNT)}"
            members = {
                "tenant": rng.choice("ab"),
                "content": sequence_number // 20 + rng.randrange(40),
            }
            old_anchors = [
                anchor
                for anchor, sent_time in anchors
                if time.time() - sent_time > _LATE_SECONDS + 1
            ]
            if random_value < 0.02:
                anchors.append(
                    (members := {**members, "content": -1 - sequence_number}, time.time())
                )
                doc_id = f"anchor{sequence_number}"
            elif random_value < 0.15 and old_anchors:
                members = {**rng.choice(old_anchors), "late": True}
            elif random_value < 0.25:
                members["edit"] = rng.randint(1, 3)
            text = generate_article(str(members["content"]), members.get("edit", 0))
            value, effect = (
                {"doc_id": doc_id, "text": text, "n": sequence_number, **members},
                IndexEffect.UPSERT,
            )
            if random_value > 0.8:
                value, effect = rng.choice(
                    [
                        (None, IndexEffect.DELETE),
                        ({**value, "status": 404}, IndexEffect.DELETE),
                        ({"doc_id": doc_id, "status": 503}, IndexEffect.FAIL),
                    ]
                )
            key = doc_id.encode()
            yield (
                SentRecord(key, value and json.dumps(value).encode(), key, effect),
                sum(key) % PARTITIONS,
            )


class DuplicateTrial(Trial):
    load_generator_class = _DuplicateLoadGenerator

    def build_policy_yaml(self):
        """Return the next policy, which toggles whether near duplicates are stopped."""
        action = ("flag", "reject")[len(self.gates) % 2]
        near_settings = f"{{action: {action}, min_similarity: {0.8 + len(self.gates) / 1000}}}"
        return f"duplicates: {{scope: tenant, near: {near_settings}}}"

    def finish(self):
        self.scale_workers_to()
        self.load_generator.finish()
        self.wait_for_stable_outputs()
        with suppress(TimeoutError):
            wait_until(
                lambda: not self._verify_index().lost_count, "orphaned duplicates to be indexed", 90
            )
        return self._verify_index()

    def _verify_index(self):
        live_documents, sent_records = {}, self.load_generator.sent_records
        for _, record in sorted(sent_records.items()):
            if record.index_effect is not IndexEffect.FAIL:
                live_documents[record.document_key] = (
                    record.index_effect is IndexEffect.UPSERT and json.loads(record.value)
                )
        index = {output.key: output for output in self.scan(f"{self.prefix}.index")}
        indexed_documents = {key: output.json for key, output in index.items() if output.value}
        # If the policy stops near duplicates, all edits of one content are equivalent.
        content_fields = ["tenant", "content", "edit"][: 3 if len(self.gates) % 2 else 2]

        def get_content_keys(documents):
            return {tuple(map(document.get, content_fields)) for document in documents if document}

        late_duplicates, index_timestamps, reprocessed_count = {}, {}, 0
        for output in self.scan(*get_output_topics(self.prefix)):
            is_reprocessed = "stream-gate-judged-again" in output.headers
            reprocessed_count += is_reprocessed
            document = output.json if output.value else {}
            is_kept = output.headers.get("stream-gate-action") in (b"pass", b"flag")
            if output.key.startswith(b"anchor") and is_kept:
                index_timestamps[document["content"]] = output.timestamp
            elif document.get("late") and not is_reprocessed:
                sent_timestamp = int(output.headers["stream-gate-source-timestamp"])
                was_kept = is_kept or late_duplicates.get(get_source_position(output), [False])[0]
                late_duplicates[get_source_position(output)] = (
                    was_kept,
                    document["content"],
                    sent_timestamp,
                )
        kept_after_indexing = [
            is_kept
            for is_kept, content, sent_timestamp in late_duplicates.values()
            if sent_timestamp > index_timestamps.get(content, sent_timestamp) + 1000 * _LATE_SECONDS
        ]
        return DuplicateTrialResult(
            record_count=len(sent_records),
            content_count=len(get_content_keys(live_documents.values())),
            lost_count=len(
                get_content_keys(live_documents.values())
                - get_content_keys(indexed_documents.values())
            ),
            stale_count=sum(
                not live_documents[key] or live_documents[key]["n"] != document["n"]
                for key, document in indexed_documents.items()
            ),
            late_count=len(late_duplicates),
            late_stopped_count=sum(not is_kept for is_kept, *_ in late_duplicates.values()),
            after_indexing_count=len(kept_after_indexing),
            after_indexing_stopped_count=kept_after_indexing.count(False),
            reprocessed_count=reprocessed_count,
        )
