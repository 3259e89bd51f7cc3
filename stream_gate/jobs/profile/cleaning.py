"""The profile's figures and examples of what cleaning removes, or would remove if switched on."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.jobs.profile.measurer import DocumentMeasurer
from stream_gate.jobs.profile.sample import REMOVED_COLUMNS, SWITCH_BITS, Sample
from stream_gate.jobs.profile.sample_builder import ExampleTextSpool
from stream_gate.pipeline.text_spans import TextSpan

_EXAMPLE_COUNT, _MAX_EXCERPT_CHARS = 3, 300


def describe_cleaning(
    measurer: DocumentMeasurer, sample: Sample, text_spool: ExampleTextSpool
) -> dict[str, Any]:
    """Return the report's sections `cleaning`, `removed` and `removable`.

    `removable` covers the kinds that the policy's `cleaning` lacks, in the documents that it
    applies to. A kind that only a rule removes is in both.
    """
    rulesets = measurer.gate.pipeline.judge.rulesets
    sections: dict[str, Any] = {"removed": {}, "removable": {}}
    for kind in NoiseKind:
        is_enabled = np.array([kind in ruleset.cleaning.remove for ruleset in rulesets])
        is_removed = is_enabled[sample.measurements.rule_indices]
        word_counts = sample.measurements.columns[REMOVED_COLUMNS[kind]]
        for section, is_listed, row_mask, switch_mask in (
            ("removed", is_enabled.any(), is_removed, 0),
            ("removable", not is_enabled[0], ~is_removed, SWITCH_BITS[kind]),
        ):
            if not is_listed:
                continue
            rows = np.flatnonzero((word_counts >= 0) & row_mask)
            example_rows, examples = rows[:_EXAMPLE_COUNT], []
            records = text_spool.read_records(sample.text_offsets[example_rows], measurer.fields)
            for index, row in enumerate(example_rows.tolist()):
                pipeline = measurer.get_gate(switch_mask).pipeline
                verdict = pipeline.run(records.select_rows([index])).verdicts[0]
                spans = pipeline.find_masked_spans(records.documents.texts[index], verdict)
                example = {"doc_id": sample.ids[row], "words": int(word_counts[row])}
                examples.append(example | {"excerpt": _build_excerpt(spans, kind)})
            sections[section][kind.value] = {
                "documents": len(rows),
                "words": int(word_counts[rows].sum()),
                "examples": examples,
            }
    return {"cleaning": measurer.policy.cleaning.model_dump(mode="json"), **sections}


def _build_excerpt(spans: Sequence[TextSpan], kind: str) -> str:
    """Return the start of the distinct passages in `spans` that were removed as `kind`."""
    passages = (
        "".join(span.text for span in group).strip()
        for removed, group in groupby(spans, attrgetter("removed"))
        if removed == kind
    )
    text = " … ".join(filter(None, dict.fromkeys(passages)))
    lines = filter(None, map(str.strip, text[: 2 * _MAX_EXCERPT_CHARS].split("\n")))
    excerpt = " ¶ ".join(lines)
    return excerpt[:_MAX_EXCERPT_CHARS] + "…" * (len(text) > _MAX_EXCERPT_CHARS)
