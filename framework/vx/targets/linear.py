"""Fitting linear heads on embeddings."""

import warnings

import torch
from torch import Tensor

ABSENT = -1e4  # The bias of a class with no examples.


def fit_linear(
    features: Tensor, labels: Tensor, classes: int, decay: float, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Logistic regression -> weight [classes, width] and bias.

    Features are centred and scaled to unit mean length first, so one `decay`, the L2 penalty, suits
    every backbone.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    centre = features.mean(0)
    scale = (features - centre).norm(dim=1).mean().clamp_min(1e-12)
    weight, bias = torch.zeros(classes, features.shape[1]), torch.full((classes,), ABSENT)
    present = labels.unique()
    bias[present] = 0
    if len(present) > 1:
        # NumPy's and SciPy's BLAS threads would wait for work on the same cores, and slow it several times.
        with (
            threadpool_limits(1, "blas"),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            warnings.filterwarnings("ignore", "The number of unique classes")  # Usual with few labels.
            # Heavier examples are a lighter penalty. scikit-learn's own option for it changes name.
            heavier = (torch.ones(len(labels)) if weights is None else weights) / decay
            scaled = (features - centre) / scale
            fitted = LogisticRegression(max_iter=300).fit(scaled.numpy(), labels.numpy(), heavier.numpy())
        rows = present[-len(fitted.coef_) :]  # For two classes there is one row: the second's.
        weight[rows] = torch.from_numpy(fitted.coef_).float() / scale
        bias[rows] = torch.from_numpy(fitted.intercept_).float() - weight[rows] @ centre
    return weight, bias
