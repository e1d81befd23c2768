"""`vx.ImageClassifier`: a run behind scikit-learn's interface."""

import os
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from vx.arguments import checked
from vx.arrays import Array, Floats
from vx.console import quietly
from vx.data.dataset import Dataset, Sample, natural
from vx.data.decode import Decoder
from vx.data.pixels import PixelCache
from vx.errors import Unreadable, UserError, some
from vx.inference.decision import Answers
from vx.inference.encoder import Encoder
from vx.outputs import Output
from vx.recipe.checked import Recipe
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides, on_device
from vx.runs.folder import Run
from vx.runs.model_file import model_bytes, read_model
from vx.runs.opening import open_saved
from vx.runs.runner import execute
from vx.runs.tensors import decision_of
from vx.targets.tags import SEPARATOR, join_tags, split_tags

SPLITS = ("split.validation", "split.test")
WHOLE = 1 << 20  # No image is shrunk to this side.


class NotFitted(UserError, NotFittedError):  # type: ignore[misc]
    pass


class ImageClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of images, which trains as `vx run` does and leaves no folder behind.

    `recipe` is a path, a bundled recipe's name or a dict, whose dataset is ignored. `set` changes its
    settings, as in `{"train.image_size": 224}`. After `fit`, `result_` is the run's result.json.
    """

    def __init__(
        self, recipe: RecipeSource = "default", *, set: Overrides = (), device: str = "auto"
    ) -> None:
        self.recipe, self.set, self.device = recipe, set, device

    def fit(self, images: Any, labels: Any = None, groups: Any = None) -> Self:
        """Learn from paths, Pillow images or uint8 arrays.

        A label of None marks an unlabelled image, and a matrix of 0 and 1 gives tags. Images of one group
        never judge each other.
        """
        samples = _samples(images)
        texts, classes, names = _read_labels(labels, len(samples))
        group_names = _column(groups, len(samples), "groups") if groups is not None else [None] * len(samples)
        named = [
            Sample(sample.name, sample.source, text, None if _is_missing(group) else str(group))
            for sample, text, group in zip(samples, texts, group_names, strict=True)
        ]
        dataset = Dataset(
            sorted(names, key=natural),
            [sample for sample in named if sample.label],
            unlabeled=[sample for sample in named if not sample.label],
            target="tags" if _is_a_matrix(labels) else "one_class",
        )
        recipe = _recipe(self.recipe, self.set, self.device)
        with tempfile.TemporaryDirectory() as folder, quietly(notes=True):
            execute(recipe, run := Run(Path(folder, "run")), resume=False, dataset=dataset)
            saved, self.result_ = read_model(run.folder / "model.safetensors"), run.result
        if self.result_["images"]["left_out"]:
            warnings.warn(" ".join(self.result_["notes"]), stacklevel=2)
        if not saved.card.has_head:
            raise UserError("The recipe makes only an encoder. Add a stage such as linear_probe to it.")
        self._saved, self.classes_ = saved, classes
        self._columns = [dataset.classes.index(name) for name in names]
        self.__dict__.pop("_encoder", None)
        return self

    def transform(self, images: Any) -> Floats:
        """The features [images, width]. They are cached, so each image goes through the network once."""
        self._check_fitted()
        if "_encoder" not in self.__dict__:
            self._encoder: Encoder = open_saved(self._saved.card, self._saved.weights, self.device).encoder
        card, samples = self._saved.card, _samples(images)
        pixels = PixelCache(samples, card.image_size, card.pixel_range)
        if pixels.unreadable:
            raise UserError(
                f"Can't read {some(f'{s.name} ({why})' for s, why in pixels.unreadable.items())}."
            )
        return self._encoder.features(pixels, [pixels.keys[sample] for sample in samples])

    def predict(self, images: Any) -> Array:
        """A class for each image, even for one that `vx predict` would call unknown; or a row of tags."""
        encoded = self._answers(images).encoded
        if encoded.ndim == 2:
            return encoded[:, self._columns].astype(int)
        return self.classes_[np.argsort(self._columns)[encoded]]

    def predict_proba(self, images: Any) -> Array:
        """The calibrated probabilities [images, classes], in the order of `classes_`."""
        answers = self._answers(images)
        chances = answers.probabilities[:, self._columns].astype(np.float64)
        # scikit-learn wants a sum of 1 to the last digit.
        return chances if answers.encoded.ndim == 2 else chances / chances.sum(1, keepdims=True)

    def score(self, images: Any, labels: Any, sample_weight: Any = None) -> float:
        """The accuracy on the images that have a label. With tags, all of an image's must be right."""
        answers = self.predict(images)
        given = _column(labels, len(answers), "labels")
        rows = [row for row, label in enumerate(given) if not _is_missing(label)]
        if not rows:
            raise UserError("`labels` are all None, so there is nothing to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(np.average([np.array_equal(answers[row], given[row]) for row in rows], weights=weights))

    @checked
    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a model file for `vx.load`, `vx predict` and `vx export`."""
        self._check_fitted()
        if Path(path).suffix != ".safetensors":
            raise UserError(f"A model file's name ends in .safetensors, unlike {path}.")
        return Output(Path(path), "ImageClassifier.save").write(b"".join(model_bytes(*self._saved)))

    def _answers(self, images: Any) -> Answers:
        features = self.transform(images)
        decision = decision_of(*self._saved)
        return decision.answer_from(decision.logits(features))

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise NotFitted("This ImageClassifier isn't fitted yet. Call fit(images, labels) first.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_encoder"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags


@checked
def _recipe(recipe: RecipeSource, set: Overrides, device: str) -> Recipe:
    """It holds no images out, unless it says so itself."""
    settings = on_device(set, device) | {"dataset": {"name": "folder", "root": "."}}
    stated = load_recipe(recipe, settings).stated
    return load_recipe(recipe, {key: 0 for key in SPLITS if key not in stated} | settings)


def _samples(images: Any) -> list[Sample]:
    if (
        isinstance(images, str | bytes | os.PathLike | Mapping)
        or not hasattr(images, "__len__")
        or not len(images)
    ):
        raise UserError(f"`images` should be a list, array or Series of images or paths, not {images!r:.60}.")
    items = images.to_numpy() if hasattr(images, "to_numpy") else images
    if (
        isinstance(items, np.ndarray) and items.ndim == 2 and items.shape[1] == 1
    ):  # As a ColumnTransformer gives.
        items = items[:, 0]
    return [_sample(item, number) for number, item in enumerate(items)]


def _sample(item: Any, number: int) -> Sample:
    if isinstance(item, str | os.PathLike):
        if not (path := Path(item).expanduser().absolute()).is_file():
            raise UserError(f"{item} is no file.")
        return Sample(f"{item} (image {number})", path)
    if isinstance(item, Image.Image):
        if item.mode.startswith(("I", "F")):  # Stretched on its own, it would lose its brightness.
            raise UserError(f"Image {number} has more than 8 bits. Give such images by their paths.")
        try:
            return Sample(f"image {number}", np.asarray(Decoder(WHOLE).picture(item)))
        except Unreadable as error:
            raise UserError(f"Can't read image {number}: {error}.") from error
    if not (isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.ndim in (2, 3)):
        found = f"{item.dtype} {list(item.shape)}" if isinstance(item, np.ndarray) else type(item).__name__
        raise UserError(
            f"An image is a path, a Pillow image or a uint8 array [height, width, 3], not {found}."
        )
    return Sample(f"image {number}", item)


def _column(values: Any, count: int, name: str) -> list[Any]:
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or len(values) != count:
        raise UserError(f"`{name}` should be a list or array with an entry for each of the {count} images.")
    values = values.to_numpy() if hasattr(values, "to_numpy") else values
    return list(values[:, 0] if getattr(values, "shape", ())[1:] == (1,) else values)


def _is_missing(value: Any) -> bool:
    """None, or what pandas makes of it. A row of tags is missing if any of them is."""
    if np.ndim(value):
        return any(map(_is_missing, value))
    return value is None or type(value).__name__ == "NAType" or value != value


def _is_a_matrix(labels: Any) -> bool:
    return any(np.ndim(label) for label in _column(labels, len(labels), "labels"))


def _read_labels(labels: Any, count: int) -> tuple[list[str | None], Array, list[str]]:
    """Each image's label as text, the classes as they were given, and their names."""
    given = _column(labels, count, "labels")
    known = [label for label in given if not _is_missing(label)]
    if _is_a_matrix(labels):
        if len({np.shape(row) for row in known}) != 1 or not np.isin(known, (0, 1)).all():
            raise UserError("Tags should be a matrix of 0 and 1, with a column for each tag.")
        classes = np.asarray(getattr(labels, "columns", range(len(known[0]))))
        names = [str(name) for name in classes]
        if odd := [name for name in names if split_tags(name) != [name]]:
            raise UserError(f"A tag can't be blank or 'none', or hold '{SEPARATOR}', as '{odd[0]}' does.")
        texts = [
            None if _is_missing(r) else join_tags(np.compress(np.equal(r, 1), names).tolist()) for r in given
        ]
    else:
        if len({isinstance(label, str) for label in known}) > 1 or "" in known:
            raise UserError(
                "`labels` should be all text or all numbers, with None for an image that has none."
            )
        classes = np.unique(known)
        name_of = {label: str(label) for label in classes.tolist()}
        names, texts = list(name_of.values()), [None if _is_missing(x) else name_of[x] for x in given]
    if len(set(names)) < max(2, len(names)):
        raise UserError("A classifier needs labels of two classes or more, each with a name of its own.")
    return texts, classes, names
