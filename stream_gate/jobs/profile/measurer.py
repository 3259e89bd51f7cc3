"""Measurement of a batch of documents with the gate's pipeline, as rows of a sample."""

from collections.abc import Collection, Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stream_gate.cleaning.cleaner import CHARACTER_REMOVERS
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.gate import Gate
from stream_gate.jobs.profile.duplicates import build_sample_entries, get_duplicates_config
from stream_gate.jobs.profile.prediction import get_min_action
from stream_gate.jobs.profile.sample import (
    KEEPS_PREVIOUS_COLUMN,
    NO_SOURCE,
    REMOVED_COLUMNS,
    RULE_COLUMN,
    SWITCH_BITS,
    SWITCHES_COLUMN,
    UNKNOWN_LANGUAGE,
)
from stream_gate.jobs.profile.sample_builder import (
    ExampleTextSpool,
    MeasuredBatch,
    build_row_dtype,
)
from stream_gate.jobs.profile.variants import get_switch_mask
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.records import Fields, Records
from stream_gate.pipeline.steps.deduplication import Deduplicator
from stream_gate.policy.blocks import Cleaning
from stream_gate.policy.checks import get_sensitive_column_name
from stream_gate.policy.schema import QualityPolicy
from stream_gate.sensitive.redaction import mask_labels, mask_texts

_MAX_SOURCE_LENGTH = 256


class DocumentMeasurer:
    """Measures records under `policy`, with any kinds of noise switched on or off."""

    def __init__(self, policy: QualityPolicy, fields: Fields) -> None:
        self.policy, self.fields = policy, fields
        self._gates: dict[int, Gate] = {}
        self.gate = gate = self.get_gate(0)
        self._deduplicator = Deduplicator(get_duplicates_config(policy), policy, gate.detector)
        self._disabled_kinds = set(NoiseKind).difference(policy.cleaning.remove)
        # This gate finds the disabled kinds, in text that is normalized as it is for the others.
        probed_kinds = self._disabled_kinds | CHARACTER_REMOVERS.keys()
        self._probe_gate = self.get_gate(
            get_switch_mask(probed_kinds.symmetric_difference(policy.cleaning.remove))
        )
        self._inherits_cleaning = np.array(
            [True]
            + [
                not (rule.cleaning and rule.cleaning.model_fields_set)
                for rule in policy.rules or ()
            ]
        )
        names = [
            *gate.signal_names,
            *gate.filters,
            *map(get_sensitive_column_name, gate.pipeline.scanner.config.kinds),
            *REMOVED_COLUMNS.values(),
            *(RULE_COLUMN, SWITCHES_COLUMN, KEEPS_PREVIOUS_COLUMN),
            "word_count",  # The gates need it even if the language pack allows no threshold on it.
        ]
        self.column_names = list(dict.fromkeys(names))

    def get_gate(self, switch_mask: int) -> Gate:
        """Return the gate that inverts the policy's setting of each kind in `switch_mask`."""
        if switch_mask not in self._gates:
            removed_mask = get_switch_mask(self.policy.cleaning.remove) ^ switch_mask
            kinds = tuple(kind for kind, bit in SWITCH_BITS.items() if bit & removed_mask)
            # `measure` computes the sketches, so the pipeline does not need to.
            update = {"cleaning": Cleaning(remove=kinds), "duplicates": None}
            self._gates[switch_mask] = Gate(
                self.policy.model_copy(update=update), purpose="inspect", all_signals=True
            )
        return self._gates[switch_mask]

    def warm_up(self) -> None:
        self.gate.warm()
        self._deduplicator.warm_up()

    def measure(
        self, records: Records, locations: Iterable[str], switch_mask: int = 0
    ) -> MeasuredBatch:
        """Measure the valid `records`, with the kinds in `switch_mask` switched."""
        gate = self.get_gate(switch_mask)
        # A looser gate can keep a stopped document, which may then be an original or a duplicate.
        sketch_step = partial(
            self._deduplicator.compute_sketches, include_stopped=bool(self.policy.duplicates)
        )
        batch = gate.pipeline.run(records, sketch_step)
        verdicts, scanner = batch.verdicts, gate.pipeline.scanner
        table = np.zeros(len(batch), build_row_dtype(len(self.column_names)))
        columns = dict(zip(self.column_names, table["values"].T, strict=True))
        nan_row = [np.nan] * len(gate.signal_names)
        table["values"][:, : len(nan_row)] = [
            list(signals.values()) if signals else nan_row for signals in verdicts.signals
        ]
        if gate.filters:
            for name, column in gate.measure(records, list(gate.filters)).items():
                columns[name][:] = column
        rulesets = gate.pipeline.judge.rulesets
        index_by_rule = {ruleset.name: rule_index for rule_index, ruleset in enumerate(rulesets)}
        columns[RULE_COLUMN][:] = rule_indices = [index_by_rule[rule] for rule in verdicts.rule]
        columns[KEEPS_PREVIOUS_COLUMN][:] = list(map(bool, verdicts.keeps_previous))
        if "word_count" not in gate.signal_names:
            columns["word_count"][:] = verdicts.word_count
        table["language"] = [language or UNKNOWN_LANGUAGE for language in verdicts.language]
        table["entry"] = build_sample_entries(batch)
        self._fill_cleaning_columns(columns, batch, () if switch_mask else self._disabled_kinds)

        texts = batch.documents.texts.copy()
        for row, issues in enumerate(verdicts.issues):
            if not issues:
                continue
            table["min_action"][row] = get_min_action(
                issues, rulesets[rule_indices[row]].gates, texts[row]
            )
            finding_counts = {
                get_sensitive_column_name(issue.kind): issue.value for issue in issues if issue.kind
            }
            for name in finding_counts.keys() & columns.keys():
                columns[name][row] = finding_counts[name]
            if finding_counts or not verdicts.signals[row]:
                (texts[row],) = mask_texts(scanner, [texts[row]])
        values = [b""] * len(texts) if switch_mask else records.values
        serialized_texts = list(
            map(ExampleTextSpool.serialize_text, locations, texts, values, strict=True)
        )
        table["text_offset"][1:] = np.cumsum(list(map(len, serialized_texts[:-1])))

        sources = [source or NO_SOURCE for source in records.documents.sources]
        labels = zip(
            mask_labels(scanner, verdicts.doc_id), mask_labels(scanner, sources), strict=True
        )
        return MeasuredBatch(
            table,
            [(doc_id, source[:_MAX_SOURCE_LENGTH]) for doc_id, source in labels],
            b"".join(serialized_texts),
        )

    def _fill_cleaning_columns(
        self,
        columns: dict[str, NDArray[np.float64]],
        batch: Batch,
        probed_kinds: Collection[NoiseKind],
    ) -> None:
        """Fill `REMOVED_COLUMNS` and `SWITCHES_COLUMN`."""
        removed_column = [dict(removed or ()) for removed in batch.verdicts.removed]
        # Scoring failed on the other rows, so cleaning them could raise an exception.
        rows = [row for row, signals in enumerate(batch.verdicts.signals) if signals]
        if probed_kinds:
            start = 0
            for probe in self._probe_gate.pipeline.prepare_batches(batch.records.select_rows(rows)):
                for index, removed in probe.removed_words.items():
                    removed_column[rows[start + index]] |= {
                        kind: removed[kind] for kind in probed_kinds if kind in removed
                    }
                start += len(probe)
        masks = np.zeros(len(batch), np.intp)
        for kind, name in REMOVED_COLUMNS.items():
            columns[name][:] = [removed.get(kind, -1) for removed in removed_column]
            masks[columns[name] >= 0] |= SWITCH_BITS[kind]
        # The search for site boilerplate changes the detector's signals even if it finds none. In
        # an HTML page, extraction removes it under every setting.
        masks |= SWITCH_BITS[NoiseKind.SITE_BOILERPLATE]
        is_html = np.array(list(map(bool, batch.verdicts.text_format)))
        masks[is_html] &= ~SWITCH_BITS[NoiseKind.SITE_BOILERPLATE]
        rule_indices = columns[RULE_COLUMN].astype(np.intp)
        columns[SWITCHES_COLUMN][:] = masks * self._inherits_cleaning[rule_indices]
