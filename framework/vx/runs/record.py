"""A run's record of its images, from which it has the same splits on any machine and in any release."""

from dataclasses import dataclass

from vx.data.dataset import Dataset, Sample
from vx.data.depth import PixelRange
from vx.data.groups import Likeness
from vx.data.images import PixelCache
from vx.data.splits import Splits
from vx.errors import UserError, some
from vx.files import write_json
from vx.recipe.schema import Split
from vx.runs.folder import FORMAT, Run


@dataclass(frozen=True)
class Record:
    run: Run
    format: int
    classes: list[str]
    images: list[tuple[str, str, str | None, str]]  # Name, content hash, label and split.
    groups: dict[str, str]  # By name, for the images that aren't in a group of their own.
    unused: list[str]  # The dataset's other images.
    pixel_range: PixelRange
    notes: list[str]

    @classmethod
    def read(cls, run: Run) -> "Record | None":
        if not (run.folder / "images.json").exists():
            return None
        saved = run.images_record()
        if isinstance(saved["pixel_range"], list):
            saved["pixel_range"] = tuple(saved["pixel_range"])
        return cls(run, **saved)

    @staticmethod
    def write(
        run: Run, classes: list[str], splits: Splits, keys: dict[Sample, str], pixel_range: PixelRange
    ) -> None:
        used = {sample: split for split, samples in splits.parts.items() for sample in samples}
        saved = {
            "format": FORMAT,
            "classes": classes,
            "images": [
                [s.name, keys[s], None if split == "unlabeled" else s.label, split]
                for s, split in used.items()
            ],
            "groups": {s.name: splits.groups[s] for s in used if splits.groups[s] != keys[s]},
            "unused": [sample.name for sample in keys if sample not in used],
            "pixel_range": pixel_range,
            "notes": splits.notes,
        }
        write_json(run.folder / "images.json", saved, indent=None)

    def splits_of(self, dataset: Dataset, pixels: PixelCache, settings: Split) -> Splits:
        """The recorded splits, made of the dataset's images. They must be as they were."""
        now = {sample.name: sample for sample in pixels.keys}
        self._check_same(now, dataset, pixels, settings)
        splits = Splits({name: [] for name in dataset.parts()}, {}, notes=list(self.notes))
        splits.left_out = pixels.unreadable | {now[name]: "" for name in self.run.left_out() if name in now}
        found = Likeness(list(pixels.keys), pixels).groups() if self.format == 1 else {}
        for name, key, _, split in self.images:
            splits.parts[split].append(now[name])
            splits.groups[now[name]] = found.get(now[name]) or self.groups.get(name, key)
        return splits

    def _check_same(
        self, now: dict[str, Sample], dataset: Dataset, pixels: PixelCache, settings: Split
    ) -> None:
        kept = [(now[name], key, label) for name, key, label, _ in self.images if name in now]
        pool = set(dataset.unlabeled)
        may_hide = bool(settings.labels_per_class) or self.format == 1
        known = {name for name, *_ in self.images} | set(self.unused)
        kinds = {
            # Format 1 didn't list the images that it left unused.
            "added": [name for name in now if name not in known and self.format > 1],
            "removed": [name for name, *_ in self.images if name not in now],
            "changed": [sample.name for sample, key, _ in kept if pixels.keys[sample] != key],
            "relabelled": [
                sample.name
                for sample, _, label in kept
                if (sample.label != label if label else sample not in pool and not may_hide)
            ],
        }
        changes = [f"{len(names)} {kind} ({some(names, 3)})" for kind, names in kinds.items() if names]
        if changes or (self.classes != dataset.classes and self.format > 1):
            what = "; ".join(changes) or "its classes"
            raise UserError(
                f"The dataset has changed since {self.run.folder} began: {what}. "
                "Put it back as it was, or start a new run with another --out."
            )
