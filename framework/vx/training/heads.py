"""Fitting linear heads on embeddings."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.training.strategy import HeadStrategy
from vx.training.task import Task

ABSENT = -1e4  # The bias of a class with no examples.
FOLDS = 5


def fit_linear(
    features: Tensor, labels: Tensor, classes: int, decay: float, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Logistic regression -> weight [classes, width] and bias.

    Features are centred and scaled to unit mean length first, so one `decay` suits every backbone.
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


def training_rows(strategy: HeadStrategy) -> tuple[Tensor, Tensor]:
    task = strategy.task
    images = task.labeled + task.unlabeled if strategy.uses_unlabeled else task.labeled
    return task.embed(strategy.model, images), images.labels


def fit_head(strategy: HeadStrategy) -> float:
    """Set the model's head, and return its loss on the labelled images."""
    features, labels = training_rows(strategy)
    weight, bias = strategy.fit(features, labels)
    strategy.model.head.load_state_dict({"weight": weight, "bias": bias})
    return F.cross_entropy(F.linear(features, weight, bias), labels, ignore_index=-1).item()


def folds(labels: Tensor, groups: Sequence[str]) -> Tensor:
    """A fold for each image, by turns within each class. A group shares one, and goes by its rarest class."""
    counts = labels.bincount().tolist()
    ranked = sorted(
        (counts[label], label, group) for label, group in zip(labels.tolist(), groups, strict=True)
    )
    fold = {group: position % FOLDS for position, group in enumerate(dict.fromkeys(g for *_, g in ranked))}
    return torch.tensor([fold[group] for group in groups])


def cross_validate(
    build: Callable[[Task], HeadStrategy], task: Task, groups: Sequence[str], pool_groups: Sequence[str]
) -> Tensor:
    """Logits for each labelled image, from a head that was fitted with no image of its group at all."""
    whole = build(task)
    features, _ = training_rows(whole)
    logits = torch.zeros(len(task.labeled), len(task.classes))
    fold_of = folds(task.labeled.labels, groups)
    for fold in fold_of.unique():
        hidden = fold_of == fold
        away = {group for group, is_hidden in zip(groups, hidden.tolist(), strict=True) if is_hidden}
        pool = torch.tensor([group not in away for group in pool_groups], dtype=torch.bool)
        rest = replace(task, labeled=task.labeled[~hidden], unlabeled=task.unlabeled[pool], withheld=True)
        kept = torch.cat([~hidden, pool])[: len(features)]
        labels = (rest.labeled + rest.unlabeled).labels[: int(kept.sum())]
        logits[hidden] = F.linear(features[: len(hidden)][hidden], *build(rest).fit(features[kept], labels))
    return logits
