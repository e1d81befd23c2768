"""The settings that a recipe can have."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationInfo,
    field_validator,
    model_validator,
)

from vx.components.options import Checker, Count, Fraction, NonNegative, Positive, Settings
from vx.components.registry import Choice, augmentations, optimizers
from vx.limits import DEVICE_HINT, DEVICE_NAME, MAX_IMAGE_SIZE

FORMAT = 2
ENOUGH_STEPS, MOST_REPEATED_STEPS = 200, 20


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if not 0 < bounds[0] <= bounds[1]:
        raise ValueError("Should be [low, high] with 0 < low <= high")
    return bounds


Ordered = AfterValidator(_ordered)
Degrees = Annotated[float, Field(ge=0, le=180)]
Side = Annotated[int, Field(ge=4, le=MAX_IMAGE_SIZE)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Hue = Annotated[float, Field(ge=0, le=0.5)]


class Augment(Settings):
    """Random changes to training images, drawn anew for each image. The defaults change nothing."""

    crop: Annotated[tuple[Fraction, Fraction], Ordered] = Field(
        default=(1.0, 1.0), description="Smallest and largest share of the area that a random crop keeps."
    )
    ratio: Annotated[tuple[float, float], Ordered] = Field(
        default=(3 / 4, 4 / 3), description="Range of a crop's width over its height."
    )
    flip: Fraction = Field(default=0.0, description="Chance of a left-right flip.")
    rotate: Degrees = Field(default=0.0, description="Largest rotation, in degrees either way.")
    shear: Annotated[float, Field(ge=0, le=60)] = Field(default=0.0, description="Largest shear, in degrees.")
    shift: Fraction = Field(default=0.0, description="Largest shift, as a share of the side.")
    jitter: tuple[NonNegative, NonNegative, NonNegative, Hue] = Field(
        default=(0.0, 0.0, 0.0, 0.0),
        description="Largest change of brightness, contrast, saturation and hue.",
    )
    jitter_chance: Fraction = Field(default=0.8, description="Chance that an image's colours are jittered.")
    grayscale: Fraction = Field(default=0.0, description="Chance of losing colour.")
    distort: Annotated[int, Field(ge=0, le=8)] = Field(
        default=0, description="How many of RandAugment's colour operations each image gets."
    )
    cutout: Fraction = Field(
        default=0.0, description="Largest side of a grey square, as a share of the image's."
    )
    extra: tuple[InstanceOf[Choice], ...] = Field(
        default=(), description="Augmentation plugins to apply last, in order."
    )
    size: Side | None = Field(
        default=None, description="Side of this view, if it isn't the stage's `view_size`."
    )

    @field_validator("extra", mode="before")
    @classmethod
    def _are_plugins(cls, tables: Any, info: ValidationInfo) -> Any:
        if not isinstance(tables, list | tuple):
            return tables
        checker = Checker(info.context or Path.cwd())
        chosen = [
            t if isinstance(t, Choice) else checker.component(augmentations, t, str(n))
            for n, t in enumerate(tables, 1)
        ]
        if checker.problems:
            raise ValueError(" ".join(checker.problems).rstrip("."))
        return chosen


# Unless a strategy has its own. A flip would turn a left arrow into a right one.
USUAL_AUGMENT = Augment(crop=(0.5, 1.0))


class Optimizer(Settings):
    """An optimizer plugin's name and options, and the one setting that the engine applies itself."""

    model_config = ConfigDict(extra="allow")

    name: str = Field(
        default="adamw", description="The plugin. The table also takes its options, such as `lr`."
    )
    backbone_factor: Positive | Literal["auto"] = Field(
        default="auto",
        description="The backbone's share of `lr`. `auto` is 0.1 after any pretraining, else 1.",
    )

    @property
    def choice(self) -> Choice:
        return Choice(optimizers.kind, self.name, self.model_extra or {})


class Train(Settings):
    """The settings of one stage. `[train]` gives defaults for all stages."""

    image_size: Side = Field(default=224, description="Side of the square that the network sees, in pixels.")
    view_size: Side | None = Field(
        default=None, description="Side of the training views, if it isn't `image_size`. Smaller is faster."
    )
    batch_size: Count = Field(default=32, description="Images a batch, over all devices.")
    accumulate: Count = Field(default=1, description="Batches whose gradients are averaged for each step.")
    epochs: Count = Field(default=10, description="Passes over the strategy's images.")
    min_steps: Count | None = Field(
        default=None,
        description="An epoch repeats its images until it has this many steps. By default, that is enough "
        "for 200 steps in the whole stage, but at most 20 an epoch.",
    )
    schedule: Literal["cosine", "constant"] = Field(
        default="cosine", description="`cosine` or `constant` rate."
    )
    warmup: Annotated[float, Field(ge=0, lt=1)] = Field(
        default=0.1, description="Share of the stage over which the rate rises from zero."
    )
    clip: Positive | None = Field(default=None, description="Largest gradient norm.")
    freeze: bool | str = Field(
        default=False,
        description="`true` freezes the backbone; a layer's name freezes it up to and with that layer.",
    )
    freeze_statistics: bool | Literal["auto"] = Field(
        default="auto",
        description="Keep BatchNorm's statistics. `auto` does when a pretrained model learns from labels.",
    )
    hold_back: Annotated[float, Field(ge=0, lt=1)] = Field(
        default=0.0,
        description="A share of the labelled groups that this stage doesn't see, so that a head fitted after "
        "it can still be cross-validated.",
    )
    validate_every: Count = Field(
        default=1, description="Epochs between validations. The last epoch is always scored."
    )
    patience: Count | None = Field(default=None, description="Stop after this many validations with no gain.")
    precision: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        default="auto",
        description="Of training. `auto` is `bfloat16` or `float16` where the hardware is made for one.",
    )
    compile: bool = Field(default=False, description="Run the training step through `torch.compile`.")
    optimizer: Optimizer = Optimizer()
    augment: Augment = Augment()

    @property
    def least_steps(self) -> int:
        return self.min_steps or min(MOST_REPEATED_STEPS, math.ceil(ENOUGH_STEPS / self.epochs))


class Split(Settings):
    seed: Seed = Field(default=0, description="Decides which images are held out.")
    validation: Annotated[float, Field(ge=0, lt=1)] = Field(
        default=0.1, description="Rough share for validation, if the dataset has no such split."
    )
    test: Annotated[float, Field(ge=0, lt=1)] = Field(default=0.2, description="The same for the test split.")
    labels_per_class: Count | None = Field(
        default=None,
        description="Keep this many training labels a class; the other images become unlabelled.",
    )
    find_groups: bool = Field(
        default=True, description="Find copies and shots of one thing, and keep them together."
    )
    use_unlabeled: bool = Field(default=True, description="`false` trains without the unlabelled images.")

    @model_validator(mode="after")
    def _leaves_training_images(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test should add up to less than 1")
        return self


class Delivery(Settings):
    best_of: tuple[str, ...] = Field(
        default=(),
        description="Stages whose models compete, on validation or else in cross-validation. A later one "
        "must win by half a point and by a standard error. By default, the last stage's model is delivered.",
    )
    normal: str | None = Field(
        default=None, description="A class, such as good parts, that is answered only below a threshold."
    )
    recall: Annotated[float, Field(gt=0, lt=1)] = Field(
        default=0.95, description="With `normal`, the least share of all other images to catch."
    )


class General(Settings):
    """The keys above a recipe's first table."""

    format: int = Field(default=FORMAT, description="The version of the recipe format.")
    seed: Seed = Field(
        default=0, description="Decides weights, views and the labels that `labels_per_class` keeps."
    )
    device: str = Field(
        default="auto",
        description="`cpu`, `cuda`, `cuda:1` or `mps`. `auto` is `VX_DEVICE`, or else the fastest.",
    )
    pixel_range: tuple[float, float] | None = Field(
        default=None,
        description="Black and white in images of over 8 bits. By default, from the training images.",
    )

    @field_validator("format")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != FORMAT:
            raise ValueError(f"A newer vx is needed: this one reads up to format {FORMAT}")
        return version

    @field_validator("device")
    @classmethod
    def _is_a_device(cls, name: str) -> str:
        if not DEVICE_NAME.fullmatch(name):
            raise ValueError(f"Should be {DEVICE_HINT}")
        return name

    @field_validator("pixel_range")
    @classmethod
    def _rises(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("Should be [black, white] with black < white")
        return bounds
