"""The reasons why a predicted share can differ from `filter`'s, for the page and for `approve`."""

from collections.abc import Iterator

import numpy as np

from stream_gate.jobs.profile.report import ProfileReport
from stream_gate.jobs.profile.sample import SampleMeasurements
from stream_gate.policy.schema import QualityPolicy

# The page replaces `{count}` too.
IMPUTED_REASON = (
    "With this change to cleaning, {count} documents were not measured again. Each takes the "
    "signals of a similar document that was."
)


def iter_estimate_reasons(
    report: ProfileReport, policy: QualityPolicy, measurements: SampleMeasurements
) -> Iterator[str]:
    """Yield one sentence for each reason that does not depend on the gates or the cleaning."""
    corpus_count = report["corpus"]["documents"]
    is_partial = report["sample"]["documents"] + report["sample"].get("unscored", 0) < corpus_count
    if is_partial:
        yield f"The sample has {len(measurements):,} of the {corpus_count:,} documents."
    if not (config := policy.duplicates):
        return
    if measurements.entries is None or report["duplicates"]["scope"] != list(config.scope_fields):
        yield "The profile did not measure duplicates under this duplicates block."
        return
    if is_partial:
        yield "A duplicate counts only if its original was sampled too."
    if not config.near.action.kept:
        yield "The search for near duplicates misses a few pairs, and not always the same ones."
    if len(np.unique(measurements.entries["key_hash"])) < len(measurements):
        yield "Some ids repeat, and a deletion or a failed fetch can change which is the original."
    if len(measurements) > config.max_documents:
        yield "The sample has more documents than duplicates.max_documents."
