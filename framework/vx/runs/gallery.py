"""What the report shows of the images. It is stored, so a report can be rebuilt without the dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.data.dataset import Sample
from vx.data.neighbours import nearest
from vx.inference.decision import Answers
from vx.inference.model import Model
from vx.pages.render import thumbnails
from vx.recipe.schema import Recipe
from vx.runs.data import Data
from vx.runs.model_file import Saved, build_model
from vx.training.task import Task

MISTAKES = 24
QUERIES, NEIGHBOURS = 5, 5


def confident_mistakes(samples: Sequence[Sample], answers: Answers) -> list[dict[str, Any]]:
    wrong = [row for row, sample in enumerate(samples) if answers.labels[row] != sample.label]
    worst = sorted(wrong, key=lambda row: -answers.confidence[row])[:MISTAKES]
    return [
        shown | {"predicted": answers.labels[row], "confidence": answers.confidence[row]}
        for row, shown in zip(worst, _captioned([samples[row] for row in worst]), strict=True)
    ]


def last_embedding(
    recipe: Recipe, data: Data, best: Mapping[str, Saved], task: Task
) -> dict[str, Any] | None:
    """The embedding after the last stage that trained an encoder, if one did."""
    for stage in reversed(recipe.stages):
        card, weights = best[stage.name]
        if not card.has_head:
            model = build_model(stage.model, len(card.classes), card.image_size, card.pooled)
            model.load_state_dict(weights)
            found = _describe_embedding(model, data, card.image_size, task)
            return found and found | {"stage": stage.name}
    return None


def _describe_embedding(model: Model, data: Data, size: int, task: Task) -> dict[str, Any] | None:
    """A map and some neighbours for a sample of the images outside the test split, labelled ones first."""
    limit = 500 if size <= 64 else 150
    images = data.images("train", size)[:0]
    samples: list[Sample] = []
    for split in ("validation", "train", "unlabeled"):
        part = data.splits.parts[split]
        chosen = sorted(range(len(part)), key=lambda i: data.keys[part[i]])[: limit - len(samples)]
        images += data.images(split, size)[chosen]
        samples += [part[i] for i in chosen]
    if len(samples) <= NEIGHBOURS:
        return None
    features = F.normalize(task.embed(model, images))
    shown = nearest(features[:QUERIES], features, NEIGHBOURS + 1)[1].flatten().tolist()
    # The map colours each image by its first class.
    labels = [row.index(True) if any(row) else -1 for row in data.target.indicators(images.labels).tolist()]
    return {
        "points": [[*point, label] for point, label in zip(_map(features), labels, strict=True)],
        "neighbours": [
            picture if labels[i] >= 0 else picture | {"label": None}
            for i, picture in zip(shown, _captioned([samples[i] for i in shown]), strict=True)
        ],
    }


def _map(features: Tensor) -> list[list[float]]:
    """Points from 0 to 100."""
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(features) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=400, init="random", angle=0.8, random_state=0)
    points = torch.from_numpy(tsne.fit_transform(features.numpy())).double()
    points -= points.amin(0)
    return (100 * points / points.amax(0).clamp_min(1e-12)).round(decimals=1).tolist()


def _captioned(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    return [
        {"file": sample.name, "label": sample.label, "picture": picture}
        for sample, picture in zip(samples, thumbnails(samples), strict=True)
    ]
