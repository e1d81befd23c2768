"""The one cross-validation."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence, Set
from typing import Self

import numpy as np

from vx.arrays import Array, Mask, library_of
from vx.inference.decision import Decision

FOLDS = 5


class Folds:
    """Groups are dealt by turns within each class. A group with several goes by its rarest."""

    def __init__(
        self, classes: Sequence[set[str]], groups: Sequence[str], aided: Set[int] = frozenset()
    ) -> None:
        """For each image, the classes that its label names, and its group.

        The `aided` rows have labels that came from a model. They would pass on what it knew of a hidden fold,
        so they neither teach nor judge.
        """
        self.aided = aided
        classes = [set() if row in aided else names for row, names in enumerate(classes)]
        sizes = Counter(name for names in classes for name in names)
        pairs = {(name, group) for names, group in zip(classes, groups, strict=True) for name in names}
        rarest_first = sorted(pairs, key=lambda pair: (sizes[pair[0]], pair))
        ordered = dict.fromkeys([group for _, group in rarest_first] + list(groups))
        self.fold_of = {group: position % FOLDS for position, group in enumerate(ordered)}
        self.groups, self._classes, self._is_halved = groups, classes, False
        self.numbers = sorted(set(self.fold_of.values()))
        spread = Counter(name for name, _ in pairs)
        # Without its only group, a class can't be named, so its images can't be judged.
        self.lone_classes = sorted(name for name, count in spread.items() if count == 1)
        self.judged = [
            row
            for row, names in enumerate(classes)
            if row not in aided and all(spread[name] > 1 for name in names)
        ]
        if len(spread) - len(self.lone_classes) < 2:
            self.judged = []

    def outside(self, fold: int, groups: Sequence[str]) -> Mask:
        """Which images of these groups may be learnt from while the fold is hidden."""
        return np.array([self.fold_of.get(group) != fold for group in groups], bool)

    def halved(self) -> Self:
        """The same folds, each taught by half as many groups of each class."""
        twin = copy.copy(self)
        twin._is_halved = True
        return twin

    def teaching(self, fold: int) -> Mask:
        """Which of its own images are learnt from while the fold is hidden."""
        outside = self.outside(fold, self.groups)
        outside[list(self.aided)] = False
        if not self._is_halved:
            return outside
        met, is_kept = Counter[str](), dict[str, bool]()
        for row in np.flatnonzero(outside).tolist():
            if self.groups[row] not in is_kept:
                is_kept[self.groups[row]] = any(met[name] % 2 == 0 for name in self._classes[row])
                met.update(self._classes[row])
        return np.logical_and(outside, [is_kept.get(group, False) for group in self.groups])

    def logits(self, features: Array, fit: Callable[[int], Decision]) -> Array:
        """For each image, from the decision that `fit` makes without its fold."""
        rows, parts = [], []
        for fold in self.numbers:
            rows.append(np.flatnonzero(~self.outside(fold, self.groups)))
            parts.append(fit(fold).logits(features[rows[-1]]))
        return library_of(features).concatenate(parts)[np.concatenate(rows).argsort()]
