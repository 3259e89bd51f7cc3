"""Export of reviewers' decisions as labelled documents, for `evaluate` and `train`."""

import json
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import QualityAction
from stream_gate.corpus.atomic_output import stage_output
from stream_gate.pipeline.text_spans import mask_text_pair
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.masking import NotSearchedError, get_verdict_scanner, mask_record
from stream_gate.review.record_locator import open_scoped_service
from stream_gate.review.scope import make_position_scope
from stream_gate.review.service import ReviewService
from stream_gate.review.store.record_store import RecordStore
from stream_gate.topics.state.decision_record import Decision, Outcome

SAMPLING_BIAS_WARNING = (
    "Quarantined documents are not a random sample: they are the ones that the gate was unsure "
    "about. Rates measured on them do not apply to the whole stream, and thresholds tuned on them "
    "alone may work badly on it. Add a random sample when you evaluate or train."
)
_LABEL_BY_OUTCOME = {Outcome.RELEASED: "good", Outcome.REJECTED: "junk", Outcome.REMOVED: "junk"}


async def export_labels(
    queue_service: ReviewService, output_path: Path, *, overwrite: bool
) -> dict[str, Any]:
    """Write the reviewed documents to `output_path` atomically, and return counts and warnings.

    Each document's label comes from its latest decision.
    """
    counts, search_errors = Counter[str](), list[NotSearchedError]()
    with (
        stage_output(
            output_path.parent, [output_path.name], overwrite=overwrite
        ) as staging_directory,
        (staging_directory / output_path.name).open("w", encoding="utf-8") as output_file,
    ):
        async for example in _iter_examples(queue_service, search_errors.append):
            if example:
                output_file.write(json.dumps(example) + "\n")
            counts[example["label"] if example else "left_out"] += 1
        if counts.total() == counts["left_out"]:
            cause = "no released or rejected document has a text to export."
            remedy = "Review some documents first, and use the same --text-field as the gate."
            raise search_errors[0] if search_errors else RefusalError("no_labels", cause, remedy)
    warnings = [{"code": "not_a_random_sample", "message": SAMPLING_BIAS_WARNING}]
    if search_errors:
        first_error = search_errors[0]
        message = (
            f"left out {len(search_errors):,} that could not be searched for sensitive data. "
            f"For the first, {first_error.cause} {first_error.remedy}"
        )
        warnings.append({"code": first_error.code, "message": message})
    return {
        "path": str(output_path),
        **{name: counts[name] for name in ("good", "junk", "left_out")},
        "warnings": warnings,
    }


async def _iter_examples(
    queue_service: ReviewService, on_search_error: Callable[[NotSearchedError], None]
) -> AsyncIterator[dict[str, Any] | None]:
    """Yield one example per reviewed document, or None if its text is erased or expired.

    Documents on the quarantine topic come first, oldest first.
    """
    decisions = list(queue_service.store.decisions.iter_manual_decisions())[::-1]
    exported_ids: set[str] = set()

    def iter_store_examples(store: RecordStore) -> Iterator[dict[str, Any] | None]:
        for decision in decisions:
            if decision.id not in exported_ids and (state := store.get_state(decision.id)):
                exported_ids.update(
                    routing_decision.id for routing_decision in state.history.routing_decisions
                )
                record = store.get_record(decision.id)
                last_decision = state.history.routing_decisions[-1]
                # A replay is not a manual decision, so it has no label.
                if last_decision.outcome not in _LABEL_BY_OUTCOME:
                    continue
                try:
                    yield _build_example(store, record, last_decision) if record else None
                except NotSearchedError as error:
                    on_search_error(error.with_traceback(None))

    for example in iter_store_examples(queue_service.store):
        yield example
    for action in QualityAction:
        copy_locations = (
            decision.subject.copy_at
            for decision in decisions
            if decision.subject and decision.id not in exported_ids
        )
        if positions := {location[1:] for location in copy_locations if location[0] is action}:
            async with open_scoped_service(
                queue_service, make_position_scope(action, positions)
            ) as service:
                for example in iter_store_examples(service.store):
                    yield example
    # The fields of an erased or expired record are unknown, so it matches no condition.
    for decision in () if queue_service.store.field_limit else decisions:
        if decision.id not in exported_ids:
            yield None


def _build_example(
    store: RecordStore, record: JudgedRecord, decision: Decision
) -> dict[str, Any] | None:
    """Return the masked example for `record`, or None if it has no document.

    The keys are the configured field names, so the same field options can read the export.
    """
    masked_record, fields = mask_record(record, store.settings.searches), store.settings.fields
    document = masked_record.document
    if document is None:
        return None
    if record.verdict.removed and not record.verdict.text_format:
        # `evaluate` cleans the text again, and `train` learns from its noise.
        scanner = get_verdict_scanner(record.verdict, store.settings.searches)
        with suppress(TimeoutError):  # The masked clean text is exported instead.
            document.text, _ = mask_text_pair(
                scanner, record.original_text, masked_record.original_text
            )
    example = {
        fields.id: masked_record.doc_id,
        fields.source: document.source,
        fields.url: document.url,
        fields.language: document.language,
        fields.language_confidence: document.language_confidence,
        fields.text: document.text,
        "label": _LABEL_BY_OUTCOME[decision.outcome],
        "sampled_from": store.action,
        "review": {
            **decision.model_dump(include={"reviewer", "time", "note"}),
            "quality_score": record.verdict.quality_score,
            "issues": record.verdict.codes,
        },
    }
    return {name: value for name, value in example.items() if value is not None}
