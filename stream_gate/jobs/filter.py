"""The `filter` job: routes a corpus to one file per action, and writes a manifest."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile

from stream_gate.core.verdict import QualityAction, Verdict, VerdictColumns
from stream_gate.corpus.atomic_output import stage_output, start_writeback
from stream_gate.corpus.corpus import Corpus, RowBatch
from stream_gate.corpus.filter_output import OUTPUT_NAMES
from stream_gate.corpus.manifest import Manifest, OutputFileStats, write_manifest
from stream_gate.corpus.readers.paths import MANIFEST_NAME
from stream_gate.gate import Gate
from stream_gate.jobs.deduplication import CorpusDeduplicator, EncodedBatch
from stream_gate.jobs.removal_counts import RemovalCounts, count_removals, describe_removals
from stream_gate.jobs.report_format import MIN_KEPT_FRACTION, describe_policy, get_issue_keys
from stream_gate.policy.validation import check_corpus_fingerprint, get_required_fingerprint

OUTPUT_FILE_NAMES = (*OUTPUT_NAMES.values(), MANIFEST_NAME)
_BUFFER_BYTES = 2**18
_WRITEBACK_THRESHOLD_BYTES = 2**22


@dataclass(slots=True)
class _OutputChunk:
    """The encoded records of one batch that have the same action."""

    record_count: int = 0
    lines: bytes = b""
    issue_counts: Counter[str] = field(default_factory=Counter)
    removal_counts: RemovalCounts = field(default_factory=Counter)
    matched_rules: set[str | None] = field(default_factory=set)


class _ActionFileWriter:
    """A writer for one action's output file, which hashes the data as it is written."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self._stream = exit_stack.enter_context(path.open("wb", _BUFFER_BYTES))
        self.file_stats = OutputFileStats()
        self.issue_counts: Counter[str] = Counter()
        self.removal_counts = RemovalCounts()
        self.matched_rules: set[str | None] = set()
        self._pending_deletions: Counter[bytes] = Counter()
        self._dirty_bytes = 0

    def write_chunk(self, chunk: _OutputChunk) -> None:
        self._stream.write(chunk.lines)
        self.file_stats.add_block(chunk.lines, chunk.record_count)
        self.issue_counts.update(chunk.issue_counts)
        self.removal_counts.update(chunk.removal_counts)
        self.matched_rules |= chunk.matched_rules
        self._dirty_bytes += len(chunk.lines)
        if self._dirty_bytes > _WRITEBACK_THRESHOLD_BYTES:
            start_writeback(self._stream)
            self._dirty_bytes = 0

    def mark_deleted(self, line: bytes, verdict: Verdict) -> None:
        self._pending_deletions[sha256(line + b"\n").digest()] += 1
        self.issue_counts -= Counter(get_issue_keys(verdict.issues))
        self.removal_counts -= count_removals([verdict.removed])

    def apply_deletions(self) -> None:
        """Rewrite the file in place without the lines passed to `mark_deleted`."""
        if not self._pending_deletions:
            return
        self._stream.flush()
        self._stream.seek(0)
        self.file_stats = OutputFileStats()
        # The read offset never falls behind the write offset, so an in-place rewrite is safe.
        with Path(self._stream.name).open("rb") as reader:
            for line in reader:
                if self._pending_deletions[digest := sha256(line).digest()]:
                    self._pending_deletions[digest] -= 1
                else:
                    self.write_chunk(_OutputChunk(1, line))
        self._stream.truncate()


def filter_corpus(
    corpus: Corpus, gate: Gate, output_directory: Path, *, workers: int = 1, overwrite: bool = False
) -> Manifest:
    """Write `<action>.jsonl` files and the manifest to `output_directory`. Return the manifest.

    The output is published only if all of `corpus` was read and the policy is valid for it.
    """
    needs_fingerprint = get_required_fingerprint(gate.policy) is not None
    with stage_output(
        output_directory, OUTPUT_FILE_NAMES, overwrite=overwrite, inputs=corpus.files
    ) as staging_directory:
        gate.warm()
        with ExitStack() as exit_stack:
            writers = {
                action: _ActionFileWriter(staging_directory / file_name, exit_stack)
                for action, file_name in OUTPUT_NAMES.items()
            }
            map_batches = partial(corpus.map, workers=workers, fingerprint=needs_fingerprint)
            unchecked_count = 0
            if gate.pipeline.deduplicator:
                spool = exit_stack.enter_context(TemporaryFile(dir=staging_directory))
                deduplicator = CorpusDeduplicator(gate.pipeline, corpus.fields, spool)
                _write_deduplicated(map_batches(partial(_judge_batch, gate)), deduplicator, writers)
                unchecked_count = deduplicator.index.unchecked_count
            else:
                for chunks in map_batches(partial(_route_batch, gate)):
                    _write_chunks(chunks, writers)
        check_corpus_fingerprint(gate.policy, str(corpus.stats.fingerprint))
        return _write_manifest(staging_directory, corpus, gate, writers, unchecked_count)


def _write_deduplicated(
    batches: Iterable[EncodedBatch],
    deduplicator: CorpusDeduplicator,
    writers: dict[QualityAction, _ActionFileWriter],
) -> None:
    for encoded_batch in batches:
        deduplicator.mark_duplicates(encoded_batch)
        _write_chunks(_group_by_action(encoded_batch.lines, encoded_batch.verdicts), writers)
    for line, verdict, encoded_batch in deduplicator.reprocess_orphaned_duplicates():
        writers[verdict.action].mark_deleted(line, verdict)
        _write_chunks(_group_by_action(encoded_batch.lines, encoded_batch.verdicts), writers)
    for writer in writers.values():
        writer.apply_deletions()


def _judge_batch(gate: Gate, batch: RowBatch) -> EncodedBatch:
    return EncodedBatch.from_batch(gate.pipeline.run(batch.records))


def _route_batch(gate: Gate, batch: RowBatch) -> dict[QualityAction, _OutputChunk]:
    judged_batch = gate.pipeline.run(batch.records)
    return _group_by_action(judged_batch.encode_records(), judged_batch.verdicts)


def _group_by_action(
    encoded_lines: list[bytes], verdicts: VerdictColumns
) -> dict[QualityAction, _OutputChunk]:
    rows_by_action: dict[QualityAction, list[int]] = {action: [] for action in QualityAction}
    for row, action in enumerate(verdicts.action):
        rows_by_action[action].append(row)
    issues = verdicts.issues
    return {
        action: _OutputChunk(
            len(rows),
            b"\n".join([*(encoded_lines[row] for row in rows), b""]),
            Counter(key for row in rows if issues[row] for key in get_issue_keys(issues[row])),
            count_removals(map(verdicts.removed.__getitem__, rows)),
            set(map(verdicts.rule.__getitem__, rows)),
        )
        for action, rows in rows_by_action.items()
        if rows
    }


def _write_chunks(
    chunks: dict[QualityAction, _OutputChunk], writers: dict[QualityAction, _ActionFileWriter]
) -> None:
    for action, chunk in chunks.items():
        writers[action].write_chunk(chunk)


def _write_manifest(
    staging_directory: Path,
    corpus: Corpus,
    gate: Gate,
    writers: dict[QualityAction, _ActionFileWriter],
    unchecked_count: int,
) -> Manifest:
    input_metadata = {"files": list(map(str, corpus.files)), "fields": asdict(corpus.fields)}
    return write_manifest(
        staging_directory,
        "filter",
        {
            "input": corpus.stats.record_count,
            **{action: writer.file_stats.record_count for action, writer in writers.items()},
        },
        {OUTPUT_NAMES[action]: writer.file_stats for action, writer in writers.items()},
        input={**input_metadata, **corpus.stats.to_dict()},
        policy=describe_policy(gate),
        issues={
            action: dict(writer.issue_counts.most_common()) for action, writer in writers.items()
        },
        removed=describe_removals(
            sum((writer.removal_counts for writer in writers.values()), RemovalCounts())
        ),
        warnings=[
            *_check_kept_fraction(corpus.stats.record_count, writers),
            *_check_index_capacity(unchecked_count),
            *_check_rules_matched(gate, writers),
            *_check_ids(corpus),
        ],
    )


def _check_kept_fraction(
    record_count: int, writers: dict[QualityAction, _ActionFileWriter]
) -> list[dict[str, str]]:
    kept_count = sum(
        writer.file_stats.record_count for action, writer in writers.items() if action.kept
    )
    if kept_count >= MIN_KEPT_FRACTION * record_count:
        return []
    issue_counts = sum(
        (writer.issue_counts for action, writer in writers.items() if not action.kept),
        Counter[str](),
    )
    top_issues = ", ".join(
        f"{issue_key} ({count:,})" for issue_key, count in issue_counts.most_common(5)
    )
    message = (
        f"only {kept_count:,} of {record_count:,} records were kept. Most were stopped by "
        f"{top_issues}."
    )
    return [{"code": "empty_or_tiny_output", "message": message}]


def _check_rules_matched(
    gate: Gate, writers: dict[QualityAction, _ActionFileWriter]
) -> list[dict[str, str]]:
    return [
        {
            "code": "rule_unmatched",
            "message": f"the rule {rule.name!r} matched no record. Check its `when` conditions.",
        }
        for rule in gate.policy.rules or ()
        if not any(rule.name in writer.matched_rules for writer in writers.values())
    ]


def _check_ids(corpus: Corpus) -> list[dict[str, str]]:
    message = corpus.stats.describe_generated_ids()
    return [{"code": "generated_ids", "message": message}] if message else []


def _check_index_capacity(unchecked_count: int) -> list[dict[str, str]]:
    message = (
        f"{unchecked_count:,} documents were kept without a duplicate check. Raise "
        "duplicates.max_documents."
    )
    return [{"code": "duplicates_full", "message": message}] if unchecked_count else []
