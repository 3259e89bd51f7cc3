"""Fits the three models that read a whole document's features."""

import numpy as np

from stream_gate.inference.boilerplate.scoring import DetectorWeights
from stream_gate.inference.mlp import MLP
from stream_gate.inference.model_parts import Floats
from stream_gate.training.boilerplate.dataset import SampleGroup, SamplesByGroup
from stream_gate.training.boilerplate.feature_matrices import (
    LexiconSelector,
    build_document_matrix,
    get_junk_labels,
)
from stream_gate.training.solvers import fit_mlp

# The weights of each group's (negative, positive) samples, for the web page model, the page model
# and the unnatural-text model. Negatives weigh more than positives, so that a text that is unlike
# all training data is kept and left unchanged.
_CLASS_WEIGHTS = {
    SampleGroup.PAGES: ((0.7, 3), (5, 1.2), (0.7, 0)),
    SampleGroup.PROSE: ((0.3, 0), (0.4, 0), (1.5, 0.3)),
    SampleGroup.DOCUMENTS: ((3, 0), (2, 0), (1.5, 0)),
    SampleGroup.REFORMATTED: ((1.5, 0), (1, 0), (1, 0)),
    SampleGroup.SNIPPETS: ((1, 1), (1, 1), (1, 0)),
    SampleGroup.BLOCKED_PAGES: ((0, 0), (0, 0.6), (0, 0)),
    SampleGroup.GARBLED: ((0, 0), (0, 0), (0, 0.5)),
    SampleGroup.SYNTHETIC_JUNK: ((0, 0), (0, 0), (0, 0.3)),
}
_WEB_PAGE_MODEL, _PAGE_MODEL, _UNNATURAL_MODEL = range(3)
_AUGMENTED_WEIGHT = 0.4


def fit_document_models(
    samples: SamplesByGroup, select_lexicon: LexiconSelector, weights: DetectorWeights
) -> DetectorWeights:
    """Return `weights` with its web page, page and unnatural-text models fitted on `samples`."""
    all_samples = [sample for group in samples.values() for sample in group]
    rows = build_document_matrix(all_samples, select_lexicon, weights)
    base_weights = np.array(
        [
            sample.variant.weight * (1 if sample.variant.is_original else _AUGMENTED_WEIGHT)
            for sample in all_samples
        ]
    )

    def fit_model(targets: Floats, model_index: int) -> MLP:
        negative_weights, positive_weights = np.repeat(
            [_CLASS_WEIGHTS[group][model_index] for group in samples],
            list(map(len, samples.values())),
            axis=0,
        ).T
        sample_weights = base_weights * np.where(targets > 0, positive_weights, negative_weights)
        mask = (sample_weights > 0) & ~np.isnan(targets)
        dataset = rows[mask], targets[mask], sample_weights[mask].astype(np.float32)
        return fit_mlp(dataset, epochs=8, cooldown_epochs=2, weight_decay=0.2, ensemble_size=3)

    junk_labels = get_junk_labels(all_samples)
    chrome_labels = np.array([sample.chrome_label for sample in all_samples], np.float32)
    return weights._replace(
        web_page_model=fit_model(chrome_labels, _WEB_PAGE_MODEL),
        page_model=fit_model(junk_labels, _PAGE_MODEL),
        unnatural_model=fit_model(junk_labels, _UNNATURAL_MODEL),
    )
