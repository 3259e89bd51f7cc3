"""Statistics from one pass over a corpus, and the errors for a corpus without documents."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.fingerprint import Fingerprint
from stream_gate.corpus.readers.paths import TEXT_SUFFIXES, get_format_suffix
from stream_gate.pipeline.decoding.record_errors import EVENT_CODES, FILE_ERROR_CODES

log = logging.getLogger(__name__)

# The issue codes of records that have no document, although the input and the options are right.
_WELL_FORMED_CODES = frozenset({"record_too_large", *EVENT_CODES, *FILE_ERROR_CODES})


@dataclass(slots=True)
class InputStats:
    """Record counts for a corpus or one of its files.

    `example_messages` has the first message for each issue code. `unusable_object_count` counts the
    unusable records that start with `{`. `present_fields` are the custom fields that at least one
    document has. `unwrap_hint` explains how to read a record that wraps several documents.
    `skipped_counts` has the archive records that the reader skipped, which are not in
    `record_count`.
    """

    document_count: int = 0
    generated_id_count: int = 0
    unusable_counts: Counter[str] = field(default_factory=Counter)
    skipped_counts: Counter[str] = field(default_factory=Counter)
    example_messages: dict[str, str] = field(default_factory=dict)
    unusable_object_count: int = 0
    unwrap_hint: str | None = None
    present_fields: set[str] = field(default_factory=set)
    fingerprint: Fingerprint | None = None

    @property
    def record_count(self) -> int:
        return self.document_count + self.unusable_counts.total()

    def merge(self, other: InputStats) -> None:
        self.document_count += other.document_count
        self.generated_id_count += other.generated_id_count
        self.unusable_counts += other.unusable_counts
        self.skipped_counts += other.skipped_counts
        self.example_messages = other.example_messages | self.example_messages
        self.unusable_object_count += other.unusable_object_count
        self.unwrap_hint = self.unwrap_hint or other.unwrap_hint
        self.present_fields |= other.present_fields
        if other.fingerprint:
            self.fingerprint = (self.fingerprint or Fingerprint()) + other.fingerprint

    def describe_generated_ids(self) -> str | None:
        """Return a warning if any document has no id of its own."""
        if not self.generated_id_count:
            return None
        return (
            f"{self.generated_id_count:,} documents have no id, so one was generated from the "
            "text. An index can never replace or delete them. Set --id-field."
        )

    def check_corpus(self, input_name: str, custom_fields: Mapping[str, str]) -> None:
        """Raise `RefusalError` if there are no documents, or none has one of `custom_fields`.

        Log a warning for each issue code of the unusable records.
        """
        if not self.record_count:
            raise RefusalError("empty_corpus", f"{input_name} has no records.", "Check the input.")
        self._check_usable(input_name)
        for attribute, path in custom_fields.items():
            if self.document_count and path not in self.present_fields:
                cause = f"no document in {input_name} has the field {path!r}."
                remedy = (
                    f"Correct the {attribute} field's name. To ignore the field, give an "
                    "empty name."
                )
                raise RefusalError("field_not_found", cause, remedy)
        for code in sorted(self.unusable_counts.keys() - EVENT_CODES):
            count, example = self.unusable_counts[code], self.example_messages[code]
            log.warning("%d unusable record(s), %s. First: %r", count, code, example)

    def check_shard(self, input_name: str) -> None:
        """Raise `RefusalError` if all the records of the file `input_name` are unusable.

        A text file or a single JSON object, even a truncated one, is exempt: it is one record,
        which is rejected normally.
        """
        is_text = get_format_suffix(Path(input_name)) in TEXT_SUFFIXES
        is_single_object = (
            self.record_count == self.unusable_object_count == 1 and not self.unwrap_hint
        )
        if self.record_count and not (is_text or is_single_object):
            self._check_usable(input_name)

    def _check_usable(self, input_name: str) -> None:
        if self.unwrap_hint and not self.document_count:
            cause = f"{input_name} has all its documents inside one JSON object."
            raise RefusalError("text_field_not_found", cause, self.unwrap_hint)
        if self.document_count or self.unusable_counts.keys() & _WELL_FORMED_CODES:
            return
        if example := self.example_messages.get("missing_text"):
            cause = f"no record in {input_name} has the text field. {example}"
            remedy = "Set --text-field or --format, or leave the file out."
            raise RefusalError("text_field_not_found", cause, remedy)
        example = self.example_messages[self.unusable_counts.most_common()[0][0]]
        cause = f"no record in {input_name} is a usable document. {example}"
        remedy = "Use JSON objects in UTF-8, or leave the file out."
        raise RefusalError("no_usable_records", cause, remedy)

    def to_dict(self) -> dict[str, Any]:
        skipped_counts = dict(sorted(self.skipped_counts.items()))
        return {
            "records": self.record_count,
            "documents": self.document_count,
            "unusable": dict(sorted(self.unusable_counts.items())),
            **({"skipped": skipped_counts} if skipped_counts else {}),
            "fingerprint": str(self.fingerprint) if self.fingerprint else None,
        }
