"""The kinds of blocked page, and the notice features that classify them."""

import numpy as np

from stream_gate.inference.hashed_linear_model import HashedLinearModel
from stream_gate.inference.model_parts import Floats
from stream_gate.inference.notice_features import (
    compute_notice_features,
    get_max_kind_probabilities,
    get_word_counts,
)
from stream_gate.text.scan import Indices, Scan

BLOCKED_PAGE_KINDS = ("not_found", "error", "bot", "login", "paywall", "consent")
# The margin is wide, because teasers and a site's menus can precede the notice.
_CONTENT_MARGIN_WORDS = 300


def compute_blocked_features(linear_model: HashedLinearModel, scan: Scan, rows: Indices) -> Floats:
    return compute_notice_features(linear_model, _CONTENT_MARGIN_WORDS, scan, rows)


def has_not_found_message(features: Floats) -> Floats:
    """Return 1 for each row where a sentence or a status line means "not found", else 0.

    This check prevents a server outage from deleting a document.
    """
    not_found_probability, error_probability, *_ = get_max_kind_probabilities(features)
    return np.asarray(
        (not_found_probability > 0.6)
        | ((not_found_probability > error_probability) & (get_word_counts(features) < 4.5)),
        np.float32,
    )
