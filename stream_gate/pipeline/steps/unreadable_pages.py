"""The step that flags a kept document whose file has pages that the parser could not read."""

from collections.abc import Sequence
from dataclasses import dataclass

from stream_gate.core.verdict import Issue, QualityAction
from stream_gate.pipeline.batch import Batch
from stream_gate.policy.rulesets import RuleSet
from stream_gate.policy.scoring import get_max_score

_MAX_LISTED_PAGES = 50


@dataclass(frozen=True)
class UnreadablePagesStep:
    """Adds an issue to each scored record with `unreadable_pages`, and flags it if it passed."""

    rulesets: Sequence[RuleSet]

    def __call__(self, batch: Batch) -> None:
        verdicts = batch.verdicts
        for row, pages in enumerate(batch.records.get_column("unreadable_pages")):
            if pages and row not in batch.records.errors and (issue := _build_issue(pages)):
                verdicts.issues[row] += (issue,)
                if verdicts.action[row] is QualityAction.PASS:
                    verdicts.action[row] = QualityAction.FLAG
                    bands = self.rulesets[batch.rule_indices[row]].scorer.bands
                    verdicts.quality_score[row] = get_max_score(bands, QualityAction.FLAG)


def _build_issue(pages: object) -> Issue | None:
    # Accept only page numbers, so that the message cannot contain a sensitive value.
    if not isinstance(pages, list) or not all(
        type(page) is int and 0 <= page < 10**6 for page in pages
    ):
        return None
    numbers = ", ".join(map(str, pages[:_MAX_LISTED_PAGES]))
    if len(pages) > _MAX_LISTED_PAGES:
        numbers += f" and {len(pages) - _MAX_LISTED_PAGES:,} more"
    message = f"These pages have no readable text, and may need OCR: {numbers}."
    return Issue("unreadable_pages", message, value=len(pages))
