"""What the report shows of the images. It is stored, so a report can be rebuilt without the dataset."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.data.dataset import Sample
from vx.data.decode import Decoder
from vx.data.neighbours import nearest
from vx.errors import Unreadable, UserError
from vx.inference.decision import Answers
from vx.inference.heat import heat_map
from vx.inference.model import Model
from vx.inference.torch_runtime import for_scoring
from vx.pages.overlay import overlaid
from vx.pages.render import PICTURE_SIDE, data_url, thumbnails
from vx.recipe.checked import Recipe
from vx.runs.data import Data
from vx.runs.held_out import HeldOut
from vx.runs.model_file import Saved, build_model
from vx.runs.setup import Setup
from vx.training.task import Task

MISTAKES, EXPLAINED = 24, 4
QUERIES, NEIGHBOURS = 5, 5


def confident_mistakes(part: HeldOut, answers: Answers, setup: Setup) -> list[dict[str, Any]]:
    """The first few get a heat map, if there is a head."""
    decision, truth = setup.decision, setup.data.target.decode(part.labels)
    wrong = [row for row, label in enumerate(truth) if answers.labels[row] != label]
    worst = sorted(wrong, key=lambda row: -answers.confidence[row])[:MISTAKES]
    found = [
        shown | {"label": truth[row], "predicted": answers.labels[row], "confidence": answers.confidence[row]}
        for row, shown in zip(worst, _captioned([part.samples[row] for row in worst]), strict=True)
    ]
    model, size, numbers = setup.strategy.result(), setup.card.image_size, decision.leading(answers)
    hardware = for_scoring(model, size, setup.learner.hardware)
    for row, shown in zip(worst[: EXPLAINED if setup.card.has_head else 0], found, strict=False):
        source, pixel_range = part.samples[row].source, setup.data.pixel_range
        try:
            square = Decoder(size, pixel_range)(source).squares[0]
            heat = heat_map(model, decision, square, numbers[row], hardware)
            shown["heat"] = data_url(overlaid(Decoder(PICTURE_SIDE, pixel_range).picture(source), heat))
        except (Unreadable, UserError, RuntimeError) as error:  # Not every plugin's network has gradients.
            setup.data.remark(f"The report lacks a heat map: {textwrap.shorten(str(error), 200)}")
    return found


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
