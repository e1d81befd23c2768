"""The model's side of labelling. It works on threads of its own, so that no key waits for it."""

import copy
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vx.arrays import Floats
from vx.console import note, quietly
from vx.data.dataset import Sample
from vx.data.decode import Decoder
from vx.data.entries import CONFIRMED, EXCLUDED, KEPT, Entry
from vx.data.splits import HELD_OUT
from vx.errors import UserError
from vx.inference.decision import Decision
from vx.inference.encoder import Encoder
from vx.runs.opening import Network
from vx.workspace.catalogue import Catalogue
from vx.workspace.estimates import Estimates, estimate_from
from vx.workspace.findings import examine
from vx.workspace.problems import Problem, problems_in
from vx.workspace.workspace import Workspace

QUEUED, FEWEST_QUEUED = 16, 6
ENOUGH_TO_CHOOSE = 200  # Until so many are embedded, a random image is as good.
LAGGING = 10  # The estimate waits for a pause in the labelling, but not for more changes than this.

Backbone = Callable[[], tuple[Network, Encoder]]
Snapshot = tuple[int, dict[str, Entry]]  # The labels, with their version.


@dataclass(frozen=True)
class Guesses:
    version: int = 0
    by_file: Mapping[str, tuple[str, float]] = field(default_factory=dict)  # A class, and the confidence.
    decision: Decision | None = None
    seconds: float = 0  # That the refit took.


class Assistant:
    """Other threads read its public attributes, each of which is replaced whole."""

    def __init__(
        self,
        splits: Mapping[Sample, str],
        target_name: str,
        open_backbone: Backbone,
        snapshot: Callable[[], Snapshot],
    ) -> None:
        """Images are embedded in the order of `splits`."""
        self._splits, self._target_name, self._snapshot = splits, target_name, snapshot
        self._by_name = {sample.name: sample for sample in splits}
        self._held_out = {sample for sample, split in splits.items() if split in HELD_OUT}
        self.guesses, self.queue = Guesses(), list[str]()
        self.estimates: Estimates | None = None
        self.history: dict[int, Estimates] = {}  # By the number of labels that judged.
        self.problems: tuple[int, list[Problem]] | None = None  # With the version of the labels.
        self.embedded, self.doing, self.fault = 0, "Loading the model", ""
        self.may_embed, self._is_stopped = threading.Event(), False
        self._changed, self._wants_review = threading.Event(), threading.Event()
        self._workspace: Workspace | None = None
        self.may_embed.set()
        self._start(lambda: self._look(open_backbone))
        self._start(self._learn)

    def notice_change(self) -> None:
        self._changed.set()

    def ask_for_review(self) -> None:
        self._wants_review.set()

    def stop(self) -> None:
        self._is_stopped = True
        for event in (self._changed, self._wants_review, self.may_embed):
            event.set()

    def similar(self, example: Sample, among: Sequence[Sample], count: int) -> list[Sample]:
        workspace = self._workspace
        if not workspace or not workspace.catalogue.has_features(example):
            raise UserError("The model hasn't looked at this image yet. Try again in a moment.")
        known = [sample for sample in among if workspace.catalogue.has_features(sample)]
        return [known[row] for row in np.argsort(-workspace.similarity_to(example, known))[:count].tolist()]

    def heat(self, sample: Sample) -> Floats | None:
        """What speaks for the model's guess, if it has one."""
        from vx.inference.hardware import choose_hardware
        from vx.inference.heat import heat_map

        workspace, decision = self._workspace, self.guesses.decision
        if not (workspace and decision and workspace.catalogue.has_features(sample)):
            return None
        number = decision.leading(decision.answer(workspace.catalogue.features([sample])))[0]
        square = Decoder(self._network.size, workspace.catalogue.pixel_range)(sample.source).squares[0]
        model = copy.deepcopy(self._network.build()).cpu()  # Its hooks mustn't meet another thread's.
        return heat_map(model, decision, square, number, choose_hardware("cpu", "float32"))

    def _start(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                with quietly():
                    work()
            except Exception as error:
                if not self._is_stopped:
                    self.fault, self.doing = f"The model has stopped, but labels are still saved. {error}", ""
                    raise

        threading.Thread(target=guarded, daemon=True).start()

    def _look(self, open_backbone: Backbone) -> None:
        """All that takes a pass over the images."""
        try:
            self._network, encoder = open_backbone()
            catalogue = Catalogue(list(self._splits), encoder)
        except UserError as error:
            catalogue, self.fault = Catalogue(list(self._splits), None), f"There will be no guesses. {error}"
            note(self.fault, "yellow")
        if catalogue.encoder:
            self._workspace, self.doing = Workspace(catalogue, self._target_name), "Looking at the images"
            for done in catalogue.embed_gradually():
                self.embedded = done
                self._changed.set()
                self.may_embed.wait()
                if self._is_stopped:
                    return
        self.doing = "Looking for copies"
        catalogue.survey()
        self.doing = ""
        self._changed.set()
        while self._wants_review.wait() and not self._is_stopped:
            self._wants_review.clear()
            self._review(catalogue)

    def _review(self, catalogue: Catalogue) -> None:
        version, entries = self._snapshot()
        if self.problems and self.problems[0] == version:
            return
        workspace = Workspace(catalogue, self._target_name)
        kept = {
            sample: entries[sample.name] for sample in self._splits if entries[sample.name].review != EXCLUDED
        }
        workspace.labels = {sample: entry.label for sample, entry in kept.items() if entry.label}
        splits = {sample: self._splits[sample] for sample in kept}
        reviewed = {sample for sample, entry in kept.items() if entry.review == KEPT}
        self.problems = version, problems_in(examine(splits, workspace, reviewed, []))

    def _learn(self) -> None:
        """Guesses come first. The queue and the estimate give way to a new label, but not for ever."""
        estimated: tuple[int, object] = 0, None
        while self._changed.wait() and not self._is_stopped:
            self._changed.clear()
            workspace = self._workspace
            if not workspace or not workspace.catalogue.samples:
                continue
            began, (version, entries) = time.perf_counter(), self._snapshot()
            own = self._take(workspace, entries)
            decision = workspace.refit()
            by_file = self._guess(workspace, decision) if decision else {}
            self.guesses = Guesses(version, by_file, decision, time.perf_counter() - began)
            left = sum(self._by_name[name] not in workspace.labels for name in self.queue)
            has_enough = len(workspace.catalogue.samples) >= min(ENOUGH_TO_CHOOSE, 0.9 * len(self._splits))
            if has_enough and (left < FEWEST_QUEUED or not self._changed.is_set()):
                self.queue = [sample.name for sample in workspace.next(QUEUED)]
            basis = own, len(workspace.pool()), self.doing
            is_due = not self._changed.is_set() or version >= estimated[0] + LAGGING
            if is_due and basis != estimated[1]:
                self.estimates, estimated = estimate_from(workspace, own), (version, basis)
                if self.estimates:
                    earlier = {n: each for n, each in self.history.items() if n < self.estimates.judged}
                    self.history = earlier | {self.estimates.judged: self.estimates}

    def _take(self, workspace: Workspace, entries: Mapping[str, Entry]) -> dict[Sample, str]:
        """Give the workspace these labels, and return those that a person gave unaided."""
        decided = {
            self._by_name[name]: entry
            for name, entry in entries.items()
            if (entry.label or entry.review) and name in self._by_name
        }
        workspace.hidden = self._held_out | {s for s, entry in decided.items() if entry.review == EXCLUDED}
        workspace.labels = {s: entry.label for s, entry in decided.items() if s not in workspace.hidden}
        workspace.confirmed = {sample for sample, entry in decided.items() if entry.source == CONFIRMED}
        unaided = ((s, e.label if e.unaided is None else e.unaided) for s, e in decided.items() if e.label)
        return {sample: label for sample, label in unaided if label}

    @staticmethod
    def _guess(workspace: Workspace, decision: Decision) -> dict[str, tuple[str, float]]:
        labels = workspace.labels
        samples = [s for s in workspace.catalogue.samples if not labels.get(s) and s not in workspace.hidden]
        answers = decision.answer_from(workspace.catalogue.apply(decision.head, samples))
        guesses = zip(answers.labels, answers.confidence, strict=True)
        return dict(zip((sample.name for sample in samples), guesses, strict=True))
