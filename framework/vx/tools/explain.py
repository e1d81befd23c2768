"""`vx explain`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from PIL import Image

from vx.arguments import checked
from vx.arrays import Floats, shuffled
from vx.console import note, progress
from vx.data.dataset import Sample
from vx.data.decode import Decoder, Source
from vx.data.inputs import Inputs, expand
from vx.data.pixels import PixelCache
from vx.errors import Unreadable, UserError
from vx.inference.decision import name_for_unknown
from vx.inference.feeding import one_by_one
from vx.inference.hardware import choose_hardware
from vx.inference.heat import heat_map
from vx.inference.model import place
from vx.inference.spaces import Spaces
from vx.inference.torch_runtime import for_scoring
from vx.outputs import Output
from vx.pages.overlay import overlaid, stretched
from vx.pages.render import PICTURE_SIDE, data_url, jpeg, thumbnails, write_page
from vx.runs.card import model_path
from vx.runs.folder import open_run
from vx.runs.record import training_images
from vx.tools.predict import Classifier

MAX_IMAGES = 500
SIMILAR, MOST_SEARCHED = 4, 5000


@dataclass(frozen=True)
class Explanation:
    """Why a model answered as it did. An unreadable file has only an `error`."""

    file: str | None
    label: str | None = None
    confidence: float | None = None
    explained: str | None = None  # The class that the heat speaks for: the best guess, or the likeliest tag.
    heat: Floats | None = field(default=None, repr=False)  # From 0 to 1, in the shape of `picture`.
    picture: Image.Image | None = field(default=None, repr=False)
    similar: tuple[tuple[str, str], ...] = ()  # The likest labelled training images, as (file, label).
    error: str | None = None

    @property
    def overlay(self) -> Image.Image | None:
        """The heat, drawn over the picture."""
        return overlaid(self.picture, self.heat) if self.picture and self.heat is not None else None

    def _repr_jpeg_(self) -> bytes | None:
        return jpeg(drawn, 90) if (drawn := self.overlay) else None


@checked
def explain(
    run: str | os.PathLike[str], images: Inputs, *, out: str | Path | None = None, device: str = "auto"
) -> list[Explanation]:
    """A heat map and the most similar labelled images for each image. `out` is an HTML page to write."""
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The explanations' page is HTML. Name it so, not {out}.")
    page = Output(Path(out), "explain").check() if out else None
    sources = list(islice(expand(images), MAX_IMAGES + 1))
    if len(sources) > MAX_IMAGES:
        raise UserError(f"vx explains up to {MAX_IMAGES} images at a time. Name fewer.")
    classifier = Classifier(model_path(run), device)
    classifier.require_head()
    explainer, explanations = _Explainer(classifier, training_images(open_run(run)), device), []
    with progress("Explaining", len(sources)) as advance:
        for source, features in list(one_by_one(classifier.encoder.stream(sources))):
            explanations.append(explainer(source, features))
            advance(1)
    if all(each.error for each in explanations):
        raise UserError("There was no readable image to explain.")
    if page:
        names = {file for each in explanations for file, _ in each.similar}
        shown = [sample for sample in explainer.bank if sample.name in names]
        pictures = dict(zip((sample.name for sample in shown), thumbnails(shown, 256), strict=True))
        name = Path(run).resolve().name
        write_page(
            page, "explain.html", name=name, explanations=explanations, pictures=pictures, data_url=data_url
        )
    return explanations


class _Explainer:
    def __init__(self, classifier: Classifier, training: Sequence[Sample], device: str) -> None:
        card, hardware = classifier.card, choose_hardware(device)
        self._classifier, self._model = classifier, place(classifier.model, hardware.device)
        self._hardware = for_scoring(self._model, card.image_size, hardware)
        chosen = [training[row] for row in shuffled(len(training))[:MOST_SEARCHED].tolist()]
        pixels = PixelCache(chosen, card.image_size, card.pixel_range)
        self.bank = list(pixels.keys)
        if self.bank:
            features = classifier.encoder.features(pixels, list(pixels.keys.values()))
            self._spaces = Spaces.of(features, classifier.encoder.parts)
            self._directions = self._spaces.directions(features)
        else:
            note("The training images aren't at hand, so no similar ones are shown.", "yellow")

    def __call__(self, source: Source, features: Floats | Unreadable) -> Explanation:
        file = str(source) if isinstance(source, Path) else None
        if isinstance(features, Unreadable):
            return Explanation(file, error=str(features))
        card, decision = self._classifier.card, self._classifier.decision
        answers = decision.answer(features[None])
        number = decision.leading(answers)[0]
        square = Decoder(card.image_size, card.pixel_range)(source).squares[0]
        picture = Decoder(PICTURE_SIDE, card.pixel_range).picture(source)
        is_stranger = answers.rejected is not None and answers.rejected[0]
        return Explanation(
            file,
            name_for_unknown(card.classes) if is_stranger else answers.labels[0],
            answers.confidence[0],
            card.classes[number],
            stretched(heat_map(self._model, decision, square, number, self._hardware), picture.size),
            picture,
            self._similar(features),
        )

    def _similar(self, features: Floats) -> tuple[tuple[str, str], ...]:
        if not self.bank:
            return ()
        cosines = self._directions @ self._spaces.directions(features[None])[0]
        return tuple(
            (self.bank[row].name, str(self.bank[row].label)) for row in (-cosines).argsort()[:SIMILAR]
        )
