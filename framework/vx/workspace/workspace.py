"""A folder's images, features and labels in memory."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vx.arrays import Floats
from vx.data.dataset import Sample, natural
from vx.data.groups import Likeness
from vx.data.pixels import PixelCache
from vx.inference.blend import MAX_GRAPH, Blend, BlendedHead
from vx.inference.decision import Decision, linear_head
from vx.inference.encoder import Encoder
from vx.inference.folds import Folds
from vx.inference.spaces import LAST
from vx.targets.target import Target, target_named
from vx.workspace.choosing import choose, importance, similarity

CHEAP_SIZE = 32  # Enough to find unreadable files and copies.
DOUBT_PENALTY = 0.1
MIN_PER_CLASS = 5  # With fewer, the other images of a class say too little about one of them.
ODDS = 6  # How many times likelier than the given label another answer has to be.


@dataclass(frozen=True)
class Doubt:
    sample: Sample
    suggested: str
    confidence: float


class Workspace:
    """Images are embedded once, when they are first needed. With no encoder, it knows only pixels."""

    def __init__(
        self, samples: Sequence[Sample], encoder: Encoder | None, target_name: str = "one_class"
    ) -> None:
        self._encoder, self._target_name = encoder, target_name
        self.pixels = PixelCache(samples, encoder.size if encoder else CHEAP_SIZE)
        self.samples = list(self.pixels.keys)  # The readable ones.
        # A blank label stands for an image that has been asked for, and not yet answered.
        self.labels = {sample: sample.label for sample in self.samples if sample.label}
        self._features: dict[Sample, Floats] = {}
        self._latest: tuple[list[Sample], Blend] | None = None

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.samples, self.pixels)

    @cached_property
    def groups(self) -> dict[Sample, str]:
        return self.likeness.groups()

    @property
    def target(self) -> Target:
        """With the classes that have labels so far."""
        kind = target_named(self._target_name, [])
        return target_named(self._target_name, sorted(kind.tally(self.labels.values()), key=natural))

    def label(self, sample: Sample, label: str | None) -> None:
        """None makes the image a candidate again."""
        if label is None:
            self.labels.pop(sample, None)
        else:
            self.labels[sample] = label

    def features(self, samples: Sequence[Sample]) -> Floats:
        assert self._encoder, "This workspace has no encoder."
        if missing := [sample for sample in samples if sample not in self._features]:
            found = self._encoder.features(self._in_range, [self.pixels.keys[sample] for sample in missing])
            self._features.update(zip(missing, found, strict=True))
        rows = [self._features[sample] for sample in samples]
        return np.stack(rows) if rows else np.zeros((0, self._encoder.width), np.float32)

    def refit(self) -> Decision | None:
        """The default head on `features` from the labels so far, or None until two classes have one."""
        head = self._fit()
        return Decision(linear_head(head.weight, head.bias), self.target) if head else None

    def next(self, count: int, seed: int = 0) -> list[Sample]:
        """The images most worth a label: one for each thing, or for each picture if those run out."""
        for sets in (self.likeness.same_thing(), self.likeness.same_picture()):
            candidates = {members[0] for members in sets if self.labels.keys().isdisjoint(members)}
            if len(candidates) >= count:
                break
        if len(candidates) <= count:
            return [sample for sample in self._order if sample in candidates]
        head, random = self._fit(), np.random.default_rng(seed)
        chosen: list[Sample] = []
        while len(chosen) < count:  # Each turn looks at a sample, which bounds its time.
            taken = self.labels.keys() | chosen
            samples, blend = self._sample(taken, MAX_GRAPH // 2, candidates)
            # Random weights give each seed its own picks, and cost no accuracy.
            weights = random.standard_exponential(len(samples), np.float32)
            if head:
                answers = Decision(linear_head(head.weight, head.bias), self.target).answer(blend.features)
                weights *= importance(answers.probabilities, self.target.uncertainty(answers.probabilities))
            is_taken = np.array([sample in taken for sample in samples])
            is_free = np.array([sample in candidates for sample in samples]) & ~is_taken
            kernel = similarity(blend.smoothed, head.by_space if head else {})
            picks = choose(kernel, weights, is_taken, is_free, min(count - len(chosen), MAX_GRAPH // 4))
            chosen += [samples[position] for position in picks]
        return chosen

    def doubts(self) -> list[Doubt]:
        """Images that a head fitted on the other groups firmly disagrees with, surest first."""
        target = self.target
        common = {name for name, size in target.tally(self.labels.values()).items() if size >= MIN_PER_CLASS}
        samples = [
            sample for sample, label in self.labels.items() if label and common & target.classes_in(label)
        ]
        folds = Folds([target.classes_in(self.labels[s]) for s in samples], [self.groups[s] for s in samples])
        if not folds.judged:
            return []
        assert self._encoder
        features = self.features(samples)[:, : self._encoder.parts[LAST]]
        labels = target.encode([self.labels[sample] for sample in samples])
        trusted = np.ones(len(samples), bool)

        def fit(fold: int) -> Decision:
            outside = folds.outside(fold, folds.groups)
            rows = outside & trusted if (outside & trusted).any() else outside
            return Decision(
                linear_head(*target.fit(features[rows], labels[rows], DOUBT_PENALTY, True)), target
            )

        for _ in range(2):  # The second heads are fitted without the first ones' suspects.
            logits = folds.logits(features, fit)
            doubt = target.doubt(logits, labels)
            trusted = doubt < np.log(ODDS)
        answers, confidence = target.decide(target.activate(logits))
        names = target.decode(answers)
        suspects = sorted((row for row in folds.judged if not trusted[row]), key=lambda row: -doubt[row])
        return [Doubt(samples[row], names[row], round(confidence[row].item(), 4)) for row in suspects]

    def _fit(self) -> BlendedHead | None:
        target, known = self.target, {sample for sample, label in self.labels.items() if label}
        if len(target.classes) < 2:
            return None
        samples, blend = self._sample(known, len(known))
        rows = [row for row, sample in enumerate(samples) if sample in known]
        indicators = target.indicators(target.encode([self.labels[samples[row]] for row in rows]))
        return blend.fit(np.array(rows), indicators, [self.groups[samples[row]] for row in rows])

    def _sample(
        self, needed: Set[Sample], most: int, preferred: Set[Sample] = frozenset()
    ) -> tuple[list[Sample], Blend]:
        """The `most` first of the needed images, then others while a graph has room. The last one is kept."""
        members = set([sample for sample in self._order if sample in needed][:most])
        others = sorted((s for s in self._order if s not in needed), key=lambda s: s not in preferred)
        if len(self.samples) <= MAX_GRAPH:
            members = set(self.samples)
        members.update(others[: max(0, MAX_GRAPH - len(members))])
        samples = [sample for sample in self._order if sample in members]
        if not self._latest or self._latest[0] != samples:
            assert self._encoder
            self._latest = samples, Blend(self.features(samples), self._encoder.parts)
        return self._latest

    @cached_property
    def _order(self) -> list[Sample]:
        """Random, and the same whatever the files are called."""
        return sorted(self.samples, key=self.pixels.keys.__getitem__)

    @cached_property
    def _in_range(self) -> PixelCache:
        """Deep images are read on the encoder's own range if it has one, and else on one for all of them."""
        own = self._encoder.pixel_range if self._encoder else "image"
        return self.pixels.in_range(self.pixels.range_of(self.samples) if own == "image" else own)
