"""Fitting linear heads on embeddings."""

import warnings

import numpy as np

from vx.arrays import Array, like

ABSENT = -1e4  # The bias of a class with no examples.


def fit_linear(
    features: Array, labels: Array, classes: int, decay: float, weights: Array | None = None
) -> tuple[Array, Array]:
    """Logistic regression -> weight [classes, width] and bias.

    Features are centred and scaled to unit mean length first, so one `decay`, the L2 penalty, suits
    every backbone.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    values, labels = np.asarray(features), np.asarray(labels)
    centre = values.mean(0)
    scale = np.linalg.norm(values - centre, axis=1).mean().clip(1e-12)
    weight, bias = np.zeros((classes, values.shape[1]), np.float32), np.full(classes, ABSENT, np.float32)
    present = np.unique(labels)
    bias[present] = 0
    if len(present) > 1:
        # NumPy's and SciPy's BLAS threads would wait for work on the same cores, and slow it several times.
        with (
            threadpool_limits(1, "blas"),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            warnings.filterwarnings("ignore", "The number of unique classes")  # Usual with few labels.
            # Heavier examples are a lighter penalty.
            heavier = (np.ones(len(labels)) if weights is None else np.asarray(weights)) / decay
            fitted = LogisticRegression(max_iter=300).fit((values - centre) / scale, labels, heavier)
        rows = present[-len(fitted.coef_) :]  # For two classes there is one row: the second's.
        weight[rows] = fitted.coef_ / scale
        bias[rows] = fitted.intercept_ - weight[rows] @ centre
    return like(features, weight), like(features, bias)
