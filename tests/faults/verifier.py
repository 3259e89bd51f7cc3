"""Verifies every output, read with librdkafka, against its input and the reference model."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import batched

from tests.faults.load_generator import DOCUMENT_COUNT
from tests.faults.reference_model import IndexEffect, compute_expected_index
from tests.support.records import get_expected_outputs, get_source_position
from tests.support.worker import get_output_topics

# No record below this size may be replaced by a pointer, even while a topic's limit is lowered.
MIN_POINTER_BYTES = 15_000
_REMOVAL_PATTERN = re.compile(rb'"removal_reason":"[^"]*"')
_BATCH_SIZE = 200
_VERDICT_START = b'"stream_gate":{"doc_id":'


@dataclass
class TrialResult:
    """The counts from a trial.

    `stale_count` counts the documents on which the index topic and the reference model differ.
    `aborted_count` counts the outputs of aborted transactions.
    """

    record_count: int
    lost_count: int = 0
    duplicate_count: int = 0
    incorrect_count: int = 0
    stale_count: int = 0
    indexed_count: int = 0
    aborted_count: int = 0
    tombstone_count: int = 0
    pointer_count: int = 0
    counts_by_policy: Counter = field(default_factory=Counter)


def verify_trial(trial):
    """Compare the outputs of `trial` with its inputs, and return the counts."""
    sent_records, output_topics = (
        dict(trial.load_generator.sent_records),
        get_output_topics(trial.prefix),
    )
    result, output_counts, kept_positions = TrialResult(len(sent_records)), Counter(), set()
    pointer_positions, index_update_positions, unapplied_positions = set(), set(), set()
    superseded_positions = set()
    for output, position, expected_value in _iter_outputs(trial, output_topics):
        output_counts[position, output.topic if output.value is None else "verdict"] += 1
        if position not in sent_records or not _is_output_correct(
            output, position, sent_records[position], expected_value, trial, result
        ):
            result.incorrect_count += 1
        elif _is_superseded(output):
            unapplied_positions.add(position)
            superseded_positions.add(position)
        elif "stream-gate-keeps-previous" in output.headers:
            unapplied_positions.add(position)
            pointer_positions.update([position] if _is_pointer(output) else [])
        elif _is_pointer(output) and _REMOVAL_PATTERN.search(output.value):
            pointer_positions.add(position)
        else:
            index_update_positions.add(position)
            if _is_kept(output):
                kept_positions.add(position)

    all_outputs = trial.scan(*output_topics, isolation="read_uncommitted")
    result.aborted_count = sum(1 for _ in all_outputs) - output_counts.total()

    index = {}
    for output in trial.scan(f"{trial.prefix}.index"):
        position = _get_input_position(output, trial)
        output_counts[position, "index"] += 1
        index[output.key] = output.value and position
        result.incorrect_count += _is_kept(output) != (output.value is not None)
        # Without a transaction, the index topic may accept a record that the pass topic rejects as
        # too large.
        if output.value and position in pointer_positions and trial.mode == "at-least-once":
            kept_positions.add(position)
    # A redelivered record may be in both sets.
    for position in pointer_positions - index_update_positions - kept_positions:
        sent_records[position] = sent_records[position]._replace(index_effect=IndexEffect.FAIL)
    index = {name: position for name, position in index.items() if name and position}
    result.indexed_count = len(index)
    result.stale_count = len(
        {
            name
            for name, _ in index.items()
            ^ compute_expected_index(sent_records, kept_positions).items()
        }
    )

    for position, record in sent_records.items():
        expected_destinations = output_topics if record.value is None else ["verdict"]
        # After a crash before its index write, a deletion may supersede the redelivered record.
        is_current = position in kept_positions and position not in superseded_positions
        updates_index = is_current or (record.document_key and position not in unapplied_positions)
        counts = [
            output_counts[position, name]
            for name in expected_destinations + ["index"] * bool(updates_index)
        ]
        result.lost_count += min(counts) == 0
        result.duplicate_count += max(counts) > 1
        # A redelivered record may have been applied the first time.
        if not updates_index and trial.mode == "exactly-once":
            result.incorrect_count += output_counts[position, "index"] > 0
        result.tombstone_count += record.value is None
    return result


def _iter_outputs(trial, output_topics):
    """Yield each output, its input's position, and the value that its policy gives that input."""
    sent_records = trial.load_generator.sent_records
    for outputs in batched(trial.scan(*output_topics), _BATCH_SIZE, strict=False):
        positions = [_get_input_position(output, trial) for output in outputs]
        expected_values = {}
        for digest, gate in trial.gates.items():
            records = {
                index: record
                for index, (output, position) in enumerate(zip(outputs, positions, strict=True))
                if output.headers.get("stream-gate-policy") == digest.encode()
                and (record := sent_records.get(position))
                and record.value is not None
            }
            values = get_expected_outputs(records.values(), gate, status="status")
            expected_values.update(zip(records, values, strict=True))
        yield from zip(
            outputs, positions, map(expected_values.get, range(len(outputs))), strict=True
        )


def _get_input_position(output, trial):
    topic_id = output.headers["stream-gate-source-topic-id"].decode()
    return trial.load_generator.topic_ids.index(topic_id), *get_source_position(output)[1:]


def _is_kept(output):
    return output.headers.get("stream-gate-action") in (b"pass", b"flag")


def _get_record_bytes(value):
    return value.rpartition(_VERDICT_START)[0]


def _is_pointer(output):
    return (output.value or b"").startswith(b'{"source_record":')


def _is_superseded(output):
    if output.value is None:
        return "stream-gate-keeps-previous" in output.headers
    return output.headers["stream-gate-issues"].endswith(b"superseded")


def _is_output_correct(output, position, record, expected_value, trial, result):
    if output.key != record.key or output.partition != position[1]:
        return False
    # The erasure tombstone for a deletion record.
    if output.value is None and record.value is not None:
        return output.topic.endswith(".quarantine") and record.index_effect is IndexEffect.DELETE
    if output.value is None or record.value is None:
        return output.value is record.value
    digest, action = (
        output.headers[f"stream-gate-{name}"].decode() for name in ("policy", "action")
    )
    result.counts_by_policy[digest] += 1
    if digest not in trial.gates or not output.topic.endswith(f".{action}"):
        return False
    if _is_superseded(output):
        # Only a redelivery or a deletion on another partition can precede it.
        is_purged = int(record.document_key.removeprefix(b"k")) >= DOCUMENT_COUNT
        is_intact = _is_pointer(output) or _get_record_bytes(output.value) == _get_record_bytes(
            expected_value
        )
        return is_intact and (is_purged or trial.mode == "at-least-once")
    if _is_pointer(output):
        result.pointer_count += 1
        pointer = output.json["source_record"]
        points_to_input = (pointer["partition"], pointer["offset"]) == position[1:]
        return points_to_input and action == "quarantine" and len(record.value) > MIN_POINTER_BYTES
    # The output must equal, byte for byte, the pipeline's output under the policy in its header.
    # That pipeline has no state, so it keeps the previous version after every failed update.
    value = _REMOVAL_PATTERN.sub(b'"keeps_previous":true', output.value)
    return value == expected_value
