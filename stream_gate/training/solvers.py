"""Fits linear models and MLPs with scikit-learn and SciPy, and returns their weights as arrays."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from stream_gate.inference.mlp import MLP, compute_logits
from stream_gate.inference.model_parts import Floats

# Feature rows, targets from 0 to 1, and sample weights.
WeightedDataset = tuple[Floats, Floats, Floats]

_L2_PENALTY = 10.0
_MIN_REPLAY_ROW_WEIGHT, _MIN_REPLAY_WEIGHT_RATIO = 0.3, 0.5


def fit_linear_model(dataset: WeightedDataset) -> Floats:
    """Fit a logistic regression, and return its coefficients followed by its bias."""
    rows, targets, sample_weights = _expand_soft_targets(dataset)
    model = LogisticRegression(solver="newton-cholesky").fit(
        rows.astype(float), targets, sample_weights
    )
    return np.append(model.coef_[0], model.intercept_).astype(np.float32)


def fit_mlp(
    dataset: WeightedDataset,
    *,
    epochs: int,
    weight_decay: float,
    ensemble_size: int = 1,
    hidden_units: int = 16,
    cooldown_epochs: int = 0,
) -> MLP:
    """Fit `ensemble_size` MLPs, and merge them into one wider MLP that outputs their mean logit.

    The result takes unstandardized rows. `cooldown_epochs` adds epochs at a lower learning rate,
    which reduces the noise in the weights.
    """
    rows, targets, sample_weights = _expand_soft_targets(dataset)
    mean, scale = _compute_standardization(rows)
    scaled_rows = (rows - mean.astype(np.float32)).astype(np.float32) / scale.astype(np.float32)
    hidden, output, bias = [], [], 0.0
    for member_index in range(ensemble_size):
        model = MLPClassifier(
            (hidden_units,),
            alpha=weight_decay,
            batch_size=min(max(len(rows) // 400, 256), len(rows)),
            n_iter_no_change=epochs + cooldown_epochs,
            random_state=member_index,
            warm_start=True,
        )
        for learning_rate, epoch_count in ((0.003, epochs), (0.0003, cooldown_epochs)):
            if epoch_count:
                model.set_params(learning_rate_init=learning_rate, max_iter=epoch_count)
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    model.fit(scaled_rows, targets, sample_weight=sample_weights)
        input_weights = model.coefs_[0].T / scale
        hidden.append(np.column_stack([input_weights, model.intercepts_[0] - input_weights @ mean]))
        output.append(model.coefs_[1][:, 0] / ensemble_size)
        bias += model.intercepts_[1][0] / ensemble_size
    return _assemble_mlp(hidden, output, bias)


def fine_tune_mlp(mlp: MLP, dataset: WeightedDataset, replay_rows: Floats) -> MLP:
    """Return `mlp` plus a correction that fits `dataset` and preserves outputs on `replay_rows`.

    The correction is linear in the inputs and the hidden activations. The original logit is a fixed
    offset, which scikit-learn does not support. If its coefficient were trainable, it would shrink
    on labels that cover only uncertain documents, as review labels do.
    """
    rows = np.concatenate([dataset[0], replay_rows])
    base_logits = compute_logits(mlp, rows)
    targets = np.append(dataset[1], expit(base_logits[len(dataset[0]) :]))
    # Keep the total weight of the replayed rows at least half that of the labelled rows.
    replay_weight = max(
        _MIN_REPLAY_ROW_WEIGHT, _MIN_REPLAY_WEIGHT_RATIO * dataset[2].sum() / len(replay_rows)
    )
    sample_weights = np.append(dataset[2], np.full(len(replay_rows), replay_weight))
    activations = np.maximum(rows @ mlp.hidden[:-1] + mlp.hidden[-1], 0)
    features = np.column_stack([rows, activations])
    mean, scale = _compute_standardization(features)
    inputs = np.column_stack([(features - mean) / scale, np.ones(len(rows))])

    def compute_loss(correction: Floats) -> tuple[float, Floats]:
        logit = base_logits + inputs @ correction
        cross_entropy = sample_weights @ (np.logaddexp(0, logit) - targets * logit)
        gradient = (sample_weights * (expit(logit) - targets)) @ inputs
        return (
            cross_entropy + _L2_PENALTY * correction @ correction / 2,
            gradient + _L2_PENALTY * correction,
        )

    correction = minimize(compute_loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
    input_weights, activation_weights = np.split(correction[:-1] / scale, [rows.shape[1]])
    linear_unit = np.append(input_weights, correction[-1] - correction[:-1] / scale @ mean)
    # Two ReLU units represent a linear one: max(x, 0) - max(-x, 0) == x.
    output = [mlp.output[:-1] + activation_weights, [1, -1]]
    return _assemble_mlp([mlp.hidden.T, [linear_unit, -linear_unit]], output, mlp.output[-1])


def _compute_standardization(rows: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation.

    The deviation has a lower bound, so that a column that is nearly constant in training cannot
    dominate the output when it varies.
    """
    return rows.mean(axis=0, dtype=float), np.maximum(rows.std(axis=0, dtype=float), 0.02)


def _assemble_mlp(hidden: list[Any], output: list[Any], bias: float) -> MLP:
    return MLP(
        np.ascontiguousarray(np.concatenate(hidden).T, np.float32),
        np.append(np.concatenate(output), bias).astype(np.float32),
    )


def _expand_soft_targets(dataset: WeightedDataset) -> WeightedDataset:
    """Split each row with a soft target into a weighted positive and a weighted negative row.

    scikit-learn's classifiers accept only discrete targets.
    """
    rows, targets, sample_weights = dataset
    is_positive, is_negative = targets > 0, targets < 1
    return (
        np.concatenate([rows[is_positive], rows[is_negative]]),
        np.repeat(np.array([1, 0], np.float32), [is_positive.sum(), is_negative.sum()]),
        np.concatenate(
            [(sample_weights * targets)[is_positive], (sample_weights * (1 - targets))[is_negative]]
        ),
    )
