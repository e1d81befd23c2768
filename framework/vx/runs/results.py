"""What a run found, as result.json, stage.json and images.json hold it."""

from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from vx.errors import UserError
from vx.targets.scores import Scores

FORMAT = 2
SCORED = ("cross_validation", "validation", "test")


@dataclass(frozen=True, kw_only=True)
class StageSummary:
    name: str
    strategy: str
    metric: str
    scoring: dict[str, Any]
    before: float | None
    best: float | None
    best_balanced: float | None = None
    best_epoch: int
    epochs: int
    seconds: float
    work_seconds: float = 0  # Without filling caches, which only the first of several runs has to do.
    steps: int
    used_unlabeled: bool
    seeded: bool = True  # Whether another seed could give another result.
    precision: str
    notes: list[str]

    @property
    def scored_by(self) -> str:
        return "kNN" if self.metric == "knn_accuracy" else "head"


@dataclass(frozen=True)
class Cost:
    name: str
    megabytes: float
    milliseconds: float  # For each image.

    def describe(self, role: str) -> str:
        return (
            f"{role} '{self.name}' has {self.megabytes:.1f} MB, and takes {self.milliseconds:.1f} ms an image"
        )


@dataclass(frozen=True, kw_only=True)
class RunResult:
    format: int = FORMAT
    recipe: str
    seed: int
    split_seed: int | None = None
    versions: dict[str, str]
    hardware: dict[str, str | int]
    seconds: float
    classes: list[str]
    images: dict[str, int]
    notes: list[str]
    stages: list[StageSummary]
    delivered: str | None = None  # The stage whose model this is. In older runs, the last.
    costs: list[Cost] = field(default_factory=list)  # Of that model and then its teachers, if it had any.
    scored_by: str
    validation: Scores | None = None
    test: Scores | None = None
    cross_validation: Scores | None = None

    def scores(self) -> dict[str, Scores]:
        """Those that the run has, the most trustworthy last."""
        return {split: scores for split in SCORED if (scores := getattr(self, split))}

    def title(self, split: str) -> str:
        measure = self.scores()[split].measure
        if split == "cross_validation":
            return f"Estimated {measure}"
        return f"{split.title()} {'kNN ' if self.scored_by == 'knn' else ''}{measure}"

    def describe_costs(self) -> list[str]:
        return [f"{cost.describe('The teacher' if n else 'The model')}." for n, cost in enumerate(self.costs)]

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self) | {split: scores.as_json() for split, scores in self.scores().items()}
        if not self.cross_validation:
            del fields["cross_validation"]
        return fields


class ImageRow(NamedTuple):
    name: str
    key: str  # Its content hash.
    label: str | None
    split: str


@dataclass(frozen=True, kw_only=True)
class ImageRecord:
    """images.json. The defaults are what format 1 means."""

    format: int = 1
    classes: list[str]
    target: str = "one_class"
    images: list[ImageRow]
    groups: dict[str, str] = field(default_factory=dict)  # By name, for images that aren't their own group.
    unused: list[str] = field(default_factory=list)  # The dataset's other images.
    pixel_range: tuple[float, float] | Literal["image", "type"] = "type"
    notes: list[str] = field(default_factory=list)


def parse[T](kind: type[T], saved: object, origin: Path) -> T:
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(saved)  # type: ignore[no-any-return,arg-type]
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise UserError(f"{origin} is damaged (at '{place}'). Restore it from a copy.") from error


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
