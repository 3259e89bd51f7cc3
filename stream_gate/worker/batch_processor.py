"""The process stage: decode, forward, join, judge, apply state and route.

It runs on the processor thread.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from stream_gate.core.document import select_rows
from stream_gate.core.verdict import Issue, QualityAction, Verdict, VerdictColumns
from stream_gate.gate import Gate
from stream_gate.pipeline.batch import Batch, concatenate_batches
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.records import Records
from stream_gate.pipeline.steps.redaction import WITHHELD_RECORD, withhold_content
from stream_gate.sensitive.redaction import mask_labels
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.worker.batch import BatchContext, DueBatch, InputBatch, OrphanBatch, OutputBatch
from stream_gate.worker.batch_decoder import BatchDecoder, DecodedBatch
from stream_gate.worker.metrics.configuration_monitor import ConfigurationMonitor
from stream_gate.worker.metrics.document_metrics import RoutedDocuments
from stream_gate.worker.metrics.drift import DriftMonitor
from stream_gate.worker.metrics.worker_metrics import BatchCounts, WorkerMetrics
from stream_gate.worker.policy_reloader import PolicyReloader
from stream_gate.worker.repartitioning import OVERSIZED_MARKER, forward_records
from stream_gate.worker.state.document_router import DocumentRouter
from stream_gate.worker.state.due_rows import process_due_rows
from stream_gate.worker.state.partial_updates import (
    join_partial_updates,
    split_at_dependent_updates,
)
from stream_gate.worker.state.state_lookup import StateLookup
from stream_gate.worker.time_limit import TimeLimiter, TimeLimitError

log = logging.getLogger(__name__)


class BatchProcessor:
    """Converts consumed batches to outputs, one batch at a time."""

    def __init__(
        self,
        decoder: BatchDecoder,
        digester: FieldDigester,
        policy: PolicyReloader,
        shadow_policy: PolicyReloader | None,
        state_lookup: StateLookup,
        time_limiter: TimeLimiter,
        metrics: WorkerMetrics,
    ) -> None:
        self._decoder = decoder
        self._digester = digester
        self._policy = policy
        self._shadow_policy = shadow_policy
        self._state_lookup = state_lookup
        self._store = state_lookup.document_store
        self._time_limiter = time_limiter
        self._metrics = metrics
        self._drift_monitor = DriftMonitor(policy.gate, metrics)
        self._configuration_monitor = ConfigurationMonitor()

    def process_batch(
        self, batch: InputBatch | OrphanBatch | DueBatch, context: BatchContext
    ) -> OutputBatch:
        """Return the outputs of `batch`, and stage the rows that it changes."""
        gate = self._policy.gate  # Read once, so that a reload takes effect between batches.
        router, counts = context.router, BatchCounts()
        with _time_stage(counts, "look_up"):
            self._store.sync_rows(router, context.now)
        if isinstance(batch, DueBatch):
            return process_due_rows(self._store, context)
        with _time_stage(counts, "parse"):
            if isinstance(batch, InputBatch):
                decoded_batch = self._decoder.decode_input(batch.records, router, gate.pipeline)
            else:
                documents = self._state_lookup.restore_documents(batch)
                decoded_batch = self._decoder.decode_stored_documents(documents)
            decoded_batch, forwarded_batch = forward_records(
                decoded_batch, self._store, context, counts
            )
        return OutputBatch.concatenate(
            [
                forwarded_batch,
                *(
                    self._process_records(
                        part, gate, context, is_input=isinstance(batch, InputBatch)
                    )
                    for part in split_at_dependent_updates(decoded_batch)
                ),
            ]
        )

    def _process_records(
        self, decoded_batch: DecodedBatch, gate: Gate, context: BatchContext, *, is_input: bool
    ) -> OutputBatch:
        pipeline = gate.pipeline
        router = context.router
        state_lookup = self._state_lookup
        counts = BatchCounts()
        with _time_stage(counts, "look_up"):
            decoded_batch, reviewed_rows = join_partial_updates(decoded_batch, self._store, context)
        judged_batch = self._judge_records(pipeline, decoded_batch, context, counts)
        if is_input:
            with _time_stage(counts, "shadow_and_drift"):
                self._run_shadow_and_drift(gate, judged_batch, context, counts)
        with _time_stage(counts, "look_up"):
            decision_cache = state_lookup.decision_cache
            reviewed_sources = decision_cache.reapply_decisions(
                pipeline, decoded_batch, judged_batch, reviewed_rows
            )
            counts.reapplied_count = len(reviewed_sources)
            decoded_batch = decision_cache.mark_reopened_records(
                decoded_batch, judged_batch.verdicts
            )
            document_router = DocumentRouter(
                decoded_batch,
                judged_batch,
                reviewed_sources,
                pipeline=pipeline,
                router=router,
                store=self._store,
                digester=self._digester,
                now=context.now,
            )
            index_updates = None
            if state_lookup.shared_index and router.duplicates_topic:
                document_router.plan_transitions()
                index_updates = state_lookup.mark_duplicates(
                    pipeline,
                    replace(decoded_batch, envelopes=document_router.envelopes),
                    document_router.superseded_flags,
                    judged_batch,
                    router,
                    context.sequence_number,
                    counts,
                )
        with _time_stage(counts, "route"):
            outputs, row_updates = document_router.route_records(counts)
            state_outputs = (
                state_lookup.build_state_outputs(index_updates, judged_batch, router)
                if index_updates
                else []
            )
            if is_input:
                self._configuration_monitor.check_identities(counts)
                self._configuration_monitor.check_rules(gate, judged_batch.verdicts.rule)
                counts.routed_documents = _describe_documents(
                    pipeline, decoded_batch, judged_batch, counts
                )
            else:  # They were counted as documents when first processed.
                counts = BatchCounts(
                    stage_seconds=counts.stage_seconds, reprocessed_count=len(judged_batch)
                )
        return OutputBatch(outputs, state_outputs, [row_updates], [counts])

    def _judge_records(
        self,
        pipeline: Pipeline,
        decoded_batch: DecodedBatch,
        context: BatchContext,
        counts: BatchCounts,
    ) -> Batch:
        """Run `pipeline`, and add the duration of each of its stages to `counts`."""
        initial_seconds = pipeline.judge.stage_seconds.copy()
        judged_batch = self._judge_within_limit(pipeline, decoded_batch.records, context)
        for stage, seconds in pipeline.judge.stage_seconds.items():
            counts.stage_seconds[stage] = seconds - initial_seconds[stage]
        envelopes = decoded_batch.document_envelopes
        for row in decoded_batch.records.errors:
            if OVERSIZED_MARKER in envelopes[row].headers:
                doc_id, location = judged_batch.verdicts.doc_id[row], str(envelopes[row].source)
                verdict = pipeline.build_oversized_verdict(doc_id, "The record", location)
                judged_batch.verdicts[row] = replace(verdict, keeps_previous=True)
                judged_batch.values = [
                    *judged_batch.values[:row],
                    WITHHELD_RECORD,
                    *judged_batch.values[row + 1 :],
                ]
        return judged_batch

    def _judge_within_limit(
        self, pipeline: Pipeline, records: Records, context: BatchContext
    ) -> Batch:
        """Run `pipeline` on `records`, and quarantine any that alone exceeds the time limit."""
        with suppress(TimeLimitError):
            return self._time_limiter.run_limited(
                partial(pipeline.run, records), context.is_abandoned
            )
        if len(records) > 1:
            subsets = (records.select_rows([row]) for row in range(len(records)))
            return concatenate_batches(
                records, [self._judge_within_limit(pipeline, subset, context) for subset in subsets]
            )
        message = f"Judging took more than {self._time_limiter.limit_seconds:g} s of CPU time."
        log.warning("record_timeout: a record was quarantined. %s", message)
        verdict: Verdict = pipeline.judge.build_unscored_verdict(
            records.documents.ids[0], Issue("scoring_failed", message), QualityAction.QUARANTINE
        )
        batch = Batch(records, {})
        batch.verdicts = VerdictColumns.from_verdicts([replace(verdict, keeps_previous=True)])
        return withhold_content(pipeline.scanner, batch)

    def _run_shadow_and_drift(
        self, gate: Gate, judged_batch: Batch, context: BatchContext, counts: BatchCounts
    ) -> None:
        records, verdicts = judged_batch.records, judged_batch.verdicts
        try:
            if self._shadow_policy:
                documents = records.select_rows(records.valid_rows)
                actions = select_rows(verdicts.action, records.valid_rows)
                run_shadow_policy = partial(self._shadow_policy.gate.pipeline.run, documents)
                shadow_batch = self._time_limiter.run_limited(
                    run_shadow_policy, context.is_abandoned
                )
                counts.shadow_action_counts.update(
                    zip(actions, shadow_batch.verdicts.action, strict=True)
                )
            if self._drift_monitor.gate is not gate:
                self._drift_monitor = DriftMonitor(gate, self._metrics)
            self._drift_monitor.observe_batch(records, verdicts)
        except Exception as error:  # noqa: BLE001 (monitoring must never affect routing)
            log.warning(
                "The shadow policy and drift monitoring skipped a batch because of %s.",
                type(error).__name__,
            )


@contextmanager
def _time_stage(counts: BatchCounts, stage: str) -> Iterator[None]:
    started_at = time.perf_counter()
    yield
    elapsed_seconds = time.perf_counter() - started_at
    counts.stage_seconds[stage] = counts.stage_seconds.get(stage, 0) + elapsed_seconds


def _describe_documents(
    pipeline: Pipeline, decoded_batch: DecodedBatch, judged_batch: Batch, counts: BatchCounts
) -> RoutedDocuments:
    """Return the columns for the document metrics, including the oversized tombstones."""
    verdicts, sources = judged_batch.verdicts, _mask_sources(pipeline, judged_batch.records)
    sizes = list(map(len, judged_batch.records.values))
    timestamps = [envelope.source.timestamp for envelope in decoded_batch.document_envelopes]
    for verdict, timestamp in counts.oversized_tombstones:
        verdicts.extend(VerdictColumns.from_verdicts([verdict]))
        sources.append(None)
        sizes.append(0)
        timestamps.append(timestamp)
    verdict_columns = verdicts.action, verdicts.quality_score, verdicts.issues
    return RoutedDocuments(
        *verdict_columns, sources, sizes, timestamps, verdicts.rule, verdicts.removed
    )


def _mask_sources(pipeline: Pipeline, records: Records) -> list[str | None]:
    """Return the sources with sensitive values masked, since they become metric labels."""
    sources = records.documents.sources
    unique_sources = list(filter(None, set(sources)))
    masked_sources = dict(
        zip(unique_sources, mask_labels(pipeline.scanner, unique_sources), strict=True)
    )
    return [source and masked_sources[source] for source in sources]
