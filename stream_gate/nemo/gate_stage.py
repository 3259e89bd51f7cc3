"""`GateStage`, which runs the gate as a stage of a Curator pipeline."""

import json
import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd
from nemo_curator.stages.base import ProcessingStage
from nemo_curator.tasks import DocumentBatch

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import VERDICT_KEY, QualityAction
from stream_gate.nemo.picklable_gate import PicklableGate
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import Fields
from stream_gate.pipeline.steps.redaction import WITHHELD_RECORD
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.validation import get_required_fingerprint

log = logging.getLogger(__name__)

ACTION_COLUMN, SCORE_COLUMN = f"{VERDICT_KEY}_action", f"{VERDICT_KEY}_score"


class GateStage(ProcessingStage[DocumentBatch, DocumentBatch]):  # type: ignore[misc]
    """A stage that adds three columns: the action, the score, and the full verdict as JSON.

    It drops the rows whose action is not in `keep`. `settings` are passed to `Gate`. Cells from
    which the gate redacts sensitive data are modified.
    """

    name = "stream_gate"

    def __init__(
        self,
        policy: QualityPolicy | str | os.PathLike[str] | None = None,
        *,
        keep: Iterable[str] = tuple(QualityAction),
        fields: Fields | None = None,
        **settings: Any,
    ) -> None:
        self.gate = PicklableGate(policy, **settings)
        self.keep = [str(QualityAction(action)) for action in keep]
        self.fields = fields or Fields()
        if get_required_fingerprint(self.gate.policy):
            cause = (
                "the policy is approved only for the profiled corpus, which a stage cannot verify."
            )
            remedy = "Use backfill(), which checks the corpus, or approve with --as-sample."
            raise RefusalError("policy_needs_sample", cause, remedy)
        if self.gate.policy.duplicates:
            log.warning(
                "A stage sees one batch at a time, so it cannot remove duplicates. Use `filter` "
                "or backfill()."
            )

    def inputs(self) -> tuple[list[str], list[str]]:
        # A dotted path may be a column name or a nested field, so require the text column only for
        # an undotted name with no format.
        return ["data"], [] if "." in self.fields.text or self.fields.format else [self.fields.text]

    def outputs(self) -> tuple[list[str], list[str]]:
        return ["data"], [ACTION_COLUMN, SCORE_COLUMN, VERDICT_KEY]

    def process(self, batch: DocumentBatch) -> DocumentBatch:
        frame = batch.to_pandas()
        judged_batch = self.gate.pipeline.run(
            decode_records(list(self._encode_rows(frame)), self.fields)
        )
        frame, verdicts = _apply_redactions(frame, judged_batch), judged_batch.verdicts
        columns = {
            ACTION_COLUMN: list(map(str, verdicts.action)),
            SCORE_COLUMN: verdicts.quality_score,
            VERDICT_KEY: [json.dumps(verdict.to_dict()) for verdict in verdicts],
        }
        frame = frame.assign(**columns)
        return replace(batch, data=frame[frame[ACTION_COLUMN].isin(self.keep)])

    def _encode_rows(self, frame: pd.DataFrame) -> Iterable[bytes]:
        """Yield each row of `frame` as JSON, so that it is judged exactly like a record."""
        column_names, cells = list(frame.columns), frame.astype(object)
        for row in cells.where(cells.notna(), None).to_numpy().tolist():
            json_object = dict(zip(column_names, row, strict=True))
            yield json.dumps(json_object, default=_serialize_value).encode()


def _apply_redactions(frame: pd.DataFrame, batch: Batch) -> pd.DataFrame:
    """Return `frame` with the cells that the pipeline changed in `batch` replaced."""
    changed_columns: dict[int, list[Any]] = {}
    joined_rows = set(batch.records.get_joined_rows())
    for row, (input_value, output_value) in enumerate(
        zip(batch.records.values, batch.values, strict=True)
    ):
        if input_value == output_value:
            continue
        old_record, new_record = json.loads(input_value), json.loads(output_value)
        # Redaction may rename a member, so match by position unless it replaced the whole record.
        is_replaced = output_value is WITHHELD_RECORD or row in joined_rows
        new_cells = map(new_record.get, old_record) if is_replaced else new_record.values()
        for index, (old_cell, cell) in enumerate(zip(old_record.values(), new_cells, strict=False)):
            if cell != old_cell:
                if index not in changed_columns:
                    changed_columns[index] = frame.iloc[:, index].tolist()
                changed_columns[index][row] = cell
    if changed_columns:
        frame = frame.copy()
    for column_index, cells in changed_columns.items():
        frame.isetitem(column_index, pd.Series(cells, frame.index, object))
    return frame


def _serialize_value(value: Any) -> Any:
    if isinstance(value, bytes):  # Some writers store text as bytes.
        return value.decode(errors="surrogateescape")
    return value.tolist() if hasattr(value, "tolist") else str(value)
