"""A folder's labels in memory, and the model that they give."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np

from vx.arrays import Floats, Rows
from vx.data.dataset import Sample, natural
from vx.inference.blend import MAX_GRAPH, Blend, BlendedHead
from vx.inference.decision import Decision, linear_head
from vx.targets.target import Target, target_named
from vx.workspace.catalogue import Catalogue
from vx.workspace.choosing import choose, importance, similarity

MOST_TAUGHT = 450  # A refit learns from about this many labels at most, which bounds its time.
NEWEST, OF_EACH_CLASS = 100, 4  # These are always among them.
FEW_LABELS = 150  # With more, the unlabelled images aren't worth the wait for a new graph.
GROWTH = 1.5  # While images arrive, the graph is made again each time that they grow so.


@dataclass(frozen=True, eq=False)
class Graph:
    """As many images as a Blend can compare in pairs."""

    rows: dict[Sample, int]
    blend: Blend
    drawn_from: list[Sample]


class Workspace:
    def __init__(self, catalogue: Catalogue, target_name: str = "one_class") -> None:
        self.catalogue, self._target_name = catalogue, target_name
        # The newest come last. A blank label stands for an image that mustn't be asked for.
        self.labels = {sample: sample.label for sample in catalogue.samples if sample.label}
        self.confirmed: Set[Sample] = set()  # They agreed with a model's guess, so they teach least.
        self.hidden: Set[Sample] = set()  # Held out or excluded: no model learns from them.
        self._graph: Graph | None = None
        self._head: tuple[object, BlendedHead | None] = None, None  # With what it was fitted on.

    @property
    def target(self) -> Target:
        """With the classes that have labels so far."""
        kind = target_named(self._target_name, [])
        return target_named(self._target_name, sorted(kind.tally(set(self.labels.values())), key=natural))

    def label(self, sample: Sample, label: str | None) -> None:
        """None makes the image a candidate again."""
        self.labels.pop(sample, None)
        if label is not None:
            self.labels[sample] = label

    def refit(self) -> Decision | None:
        """The default head from the labels so far, or None until two classes have one."""
        head = self._fit()
        return Decision(linear_head(head.weight, head.bias), self.target) if head else None

    def next(self, count: int, seed: int = 0) -> list[Sample]:
        """The images most worth a label: one for each thing, or for each picture if those run out."""
        for leaders in self.catalogue.leaders:
            if len(candidates := self._candidates(leaders)) >= count:
                break
        if len(candidates) <= count:
            return candidates
        random, free = np.random.default_rng(seed), dict.fromkeys(candidates)
        self._graph_for(free.keys(), min(count, MAX_GRAPH // 4))
        head = self._fit()
        chosen: list[Sample] = []
        while turn := min(count - len(chosen), MAX_GRAPH // 4):  # Each looks at a sample, to bound its time.
            graph = self._graph_for(free.keys(), turn, chosen)
            samples, blend = list(graph.rows), graph.blend
            # Random weights give each seed its own picks, and cost no accuracy.
            weights = random.standard_exponential(len(samples), np.float32)
            if head:
                answers = Decision(linear_head(head.weight, head.bias), self.target).answer(blend.features)
                weights *= importance(answers.probabilities, self.target.uncertainty(answers.probabilities))
            taken = {*chosen, *self.teaching(self.labels)}
            is_taken, is_free = (np.array([s in some for s in samples]) for some in (taken, free))
            kernel = similarity(blend.smoothed, head.by_space if head else {})
            for position in choose(kernel, weights, is_taken, is_free, turn):
                chosen.append(samples[position])
                del free[samples[position]]
        return chosen

    def teaching(self, labels: dict[Sample, str]) -> list[Sample]:
        """Those of `labels` that a head learns from."""
        usable = [s for s in labels if s not in self.hidden and self.catalogue.has_features(s)]
        if len(usable) <= MOST_TAUGHT:
            return usable
        chosen = dict.fromkeys([s for s in usable if s not in self.confirmed][-NEWEST:])
        mixed = [s for s in self.catalogue.samples if s in labels and s not in self.hidden]
        mixed.sort(key=self.confirmed.__contains__)
        met = Counter[str]()
        for sample in mixed:
            if met[labels[sample]] < OF_EACH_CLASS and len(chosen) < 2 * MOST_TAUGHT:
                met[labels[sample]] += 1
                chosen[sample] = None
        rest = [sample for sample in mixed if sample not in chosen]
        return [*chosen, *rest[: max(0, MOST_TAUGHT - len(chosen))]]

    def blend_for(self, samples: Sequence[Sample]) -> tuple[Blend, Rows]:
        """One that holds these labelled images, and their rows in it."""
        graph = self._graph_for(frozenset(), 0)
        if len(samples) <= FEW_LABELS and not all(sample in graph.rows for sample in samples):
            self._graph = None
            graph = self._graph_for(frozenset(), 0, samples)
        if all(sample in graph.rows for sample in samples):
            return graph.blend, np.array([graph.rows[sample] for sample in samples])
        return self._blend(samples), np.arange(len(samples))

    def pool(self) -> list[Sample]:
        """A sample of all the images, labelled or not."""
        return list(self._graph_for(frozenset(), 0).rows)

    def similarity_to(self, example: Sample, samples: Sequence[Sample]) -> Floats:
        """It changes nothing, so any thread may ask."""
        spaces = self._blend(self.catalogue.samples[:MAX_GRAPH]).spaces
        direction = spaces.directions(self.catalogue.features([example]))[0]
        return self.catalogue.apply(lambda features: spaces.directions(features) @ direction, samples)

    def _candidates(self, leaders: dict[Sample, Sample]) -> list[Sample]:
        """The first image of each set in which none has been asked for."""
        met = {leaders.get(sample, sample) for sample in (*self.labels, *self.hidden)}
        return [s for s in self.catalogue.samples if s not in met and leaders.get(s, s) is s]

    def _fit(self) -> BlendedHead | None:
        known = {sample: label for sample, label in self.labels.items() if label}
        labels = {sample: known[sample] for sample in self.teaching(known)}
        target = self.target
        if len(target.tally(labels.values())) < 2:
            return None
        blend, rows = self.blend_for(list(labels))
        key = labels, target.classes, self._graph
        if self._head[0] != key:
            indicators = target.indicators(target.encode(list(labels.values())))
            self._head = (
                key,
                blend.fit(rows, indicators, [self.catalogue.groups[s] for s in labels], target.is_exclusive),
            )
        return self._head[1]

    def _graph_for(self, free: Set[Sample], room: int, needed: Sequence[Sample] = ()) -> Graph:
        """The last one is kept while `room` of the `free` images are in it."""
        graph, samples = self._graph, self.catalogue.samples
        if graph and graph.drawn_from is not samples:
            is_complete = self.catalogue.likeness is not None
            if is_complete or len(graph.drawn_from) * GROWTH <= min(len(samples), 2 * MAX_GRAPH):
                graph = None
        if graph and sum(sample in free for sample in graph.rows) >= room:
            return graph
        usable = [sample for sample in samples if sample not in self.hidden]
        members = dict.fromkeys([*needed, *self.teaching(self.labels)][: MAX_GRAPH // 2])
        others = sorted((s for s in usable if s not in members), key=lambda sample: sample not in free)
        members |= dict.fromkeys(others[: MAX_GRAPH - len(members)])
        ordered = list(dict.fromkeys([*(sample for sample in usable if sample in members), *members]))
        self._graph = Graph(
            {sample: row for row, sample in enumerate(ordered)}, self._blend(ordered), samples
        )
        return self._graph

    def _blend(self, samples: Sequence[Sample]) -> Blend:
        assert self.catalogue.encoder
        return Blend(self.catalogue.features(samples), self.catalogue.encoder.parts)
