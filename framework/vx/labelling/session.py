"""One folder being labelled: what the page shows, and what it may ask for."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from heapq import nlargest
from itertools import chain, islice
from pathlib import Path
from typing import Any

from vx.arrays import shuffled
from vx.data.dataset import Sample
from vx.data.entries import EXCLUDED, SKIPPED
from vx.data.hashes import digest
from vx.errors import UserError
from vx.labelling.assistant import Assistant, Backbone, Snapshot
from vx.labelling.class_keys import ClassKeys
from vx.labelling.finishing import Finishing
from vx.labelling.ledger import Change, Ledger
from vx.workspace.problems import KINDS
from vx.workspace.workspace import MOST_TAUGHT

Json = dict[str, Any]

AHEAD = 24  # Images that the page can go on with while it has no connection.
GRID, REVIEWED, OF_A_GROUP = 60, 200, 50


class Session:
    def __init__(
        self, folder: Path, ledger: Ledger, open_backbone: Backbone, init_options: Sequence[str]
    ) -> None:
        self._ledger, self._lock, self._name = ledger, threading.RLock(), folder.resolve().name
        self._keys = ClassKeys(ledger.path)
        dataset = ledger.reading.dataset
        splits = {sample: split for split, samples in dataset.parts().items() for sample in samples}
        splits |= dict.fromkeys(ledger.reading.excluded, "unlabeled")
        self.samples = sorted(splits, key=lambda sample: sample.name)
        self._numbers = {sample.name: number for number, sample in enumerate(self.samples)}
        mixed = [self.samples[row] for row in shuffled(len(self.samples)).tolist()]
        self._mixed = [sample.name for sample in mixed if splits[sample] in ("train", "unlabeled")]
        labelled = [sample for sample in mixed if sample.label][:MOST_TAUGHT]
        order = chain(labelled, map(self._sample, ledger.waiting()), mixed)
        self.assistant = Assistant(
            {s: splits[s] for s in order if s}, dataset.target, open_backbone, self._snapshot
        )
        self.finishing = Finishing(folder, ledger.path, init_options, self.assistant.may_embed.set)

    def close(self) -> None:
        self.assistant.stop()
        self.finishing.stop()
        with self._lock:
            self._ledger.follow_file()

    def follow_file(self) -> str:
        """What is wrong with the labels file, if anything."""
        with self._lock:
            version = self._ledger.version
            try:
                self._ledger.follow_file()
            except UserError as error:
                return str(error)
            finally:
                if self._ledger.version != version:
                    self.assistant.notice_change()
        return ""

    def state(self, showing: Sequence[str] = ()) -> Json:
        """`showing` are the images on the page, which learns what has become of them."""
        with self._lock:
            fault, ledger, assistant = self.follow_file(), self._ledger, self.assistant
            self._keys.include(ledger.counts)
            guessed = Counter[str]()
            for label, count in Counter(label for _, label, _ in self._guessed()).items():
                guessed.update(dict.fromkeys(ledger.kind.classes_in(label), count))
            reviews = Counter(entry.review for entry in ledger.entries.values() if entry.review)
            return {
                "version": ledger.version,
                "folder": self._name,
                "file": ledger.path.name,
                "dataset": digest(ledger.path.resolve()),
                "total": len(self.samples),
                "labelled": sum(bool(entry.label) for entry in ledger.entries.values()),
                "has_tags": not ledger.kind.is_exclusive,
                "skipped": reviews[SKIPPED],
                "excluded": reviews[EXCLUDED],
                "classes": [
                    {"name": name, "key": key, "count": ledger.counts[name], "guessed": guessed[name]}
                    for name, key in self._keys.in_order()
                ],
                "queue": [self._item(name) for name in islice(self._queue(), AHEAD)],
                "showing": [self._item(name) for name in showing if name in self._numbers],
                "model": {
                    "doing": assistant.doing,
                    "embedded": assistant.embedded,
                    "version": assistant.guesses.version,
                    "seconds": assistant.guesses.seconds,
                },
                "estimates": assistant.estimates and asdict(assistant.estimates),
                "history": [asdict(each) for each in assistant.history.values()],
                "training": asdict(self.finishing.outcome),
                "faults": [text for text in (fault, assistant.fault) if text],
                "notices": ledger.notices[:],
            }

    def decide(self, changes: list[Change], renamed: tuple[str, str] | None = None) -> Json:
        """It returns only once the changes are on disk."""
        with self._lock:
            stale = self._ledger.apply(changes)
            if renamed:
                self._keys.rename(*renamed, self._ledger.counts)
            self.assistant.notice_change()
            return {"refused": [self._item(name) for name in stale], "state": self.state()}

    def renaming(self, old: str, new: str) -> Json:
        with self._lock:
            return {"changes": [asdict(change) for change in self._ledger.renaming(old, new)]}

    def grid(self, label: str) -> Json:
        """The images that the model is surest are of this class. With tags, all have the same."""
        with self._lock:
            guesses = Counter(guess for _, guess, _ in self._guessed()).most_common()
            label = next(
                (guess for guess, _ in guesses if label in self._ledger.kind.classes_in(guess)), label
            )
            own = ((confidence, name) for name, guess, confidence in self._guessed() if guess == label)
            return {"label": label, "items": [self._item(name) for _, name in nlargest(GRID, own)]}

    def skipped(self) -> Json:
        with self._lock:
            entries = self._ledger.entries
            return {"items": [self._item(name) for name in self._mixed if entries[name].review == SKIPPED]}

    def similar(self, file: str) -> Json:
        if not (example := self._sample(file)):
            raise ValueError(f"There is no image '{file}'.")
        with self._lock:
            among = [self.samples[self._numbers[n]] for n in self._mixed if n != file and self._is_open(n)]
        found = self.assistant.similar(example, among, GRID)
        with self._lock:
            return {"items": [self._item(sample.name) for sample in found]}

    def review(self) -> Json:
        self.assistant.ask_for_review()
        version, problems = self.assistant.problems or (0, [])
        with self._lock:
            counts = Counter(problem.kind for problem in problems)
            shown = [
                asdict(problem) | {"items": [self._item(name) for name in problem.files[:OF_A_GROUP]]}
                for problem in problems[:REVIEWED]
            ]
            kinds = {kind: asdict(about) | {"count": counts[kind]} for kind, about in KINDS.items()}
            return {"is_current": version == self._ledger.version, "kinds": kinds, "problems": shown}

    def train(self) -> Json:
        self.assistant.may_embed.clear()  # The run embeds the rest.
        self.finishing.start()
        return self.state()

    def _snapshot(self) -> Snapshot:
        with self._lock:
            return self._ledger.version, self._ledger.entries.copy()

    def _sample(self, name: str) -> Sample | None:
        """None for a file that has come since the app started."""
        return self.samples[self._numbers[name]] if name in self._numbers else None

    def _is_open(self, name: str) -> bool:
        entry = self._ledger.entries[name]
        return name in self._numbers and not entry.label and entry.review != EXCLUDED

    def _guessed(self) -> Iterator[tuple[str, str, float]]:
        """The open images, without those whose guess has been turned down."""
        entries = self._ledger.entries
        for name, (label, confidence) in self.assistant.guesses.by_file.items():
            if not ((entry := entries[name]).label or entry.source or entry.review in (SKIPPED, EXCLUDED)):
                yield name, label, confidence

    def _queue(self) -> Iterator[str]:
        entries, seen = self._ledger.entries, set()
        for name in chain(self._ledger.waiting(), self.assistant.queue, self._mixed):
            if (
                name not in seen
                and name in entries
                and self._is_open(name)
                and entries[name].review != SKIPPED
            ):
                seen.add(name)
                yield name

    def _item(self, name: str) -> Json:
        guess, confidence = self.assistant.guesses.by_file.get(name, (None, None))
        entry = asdict(self._ledger.entries[name])
        return {
            "id": self._numbers.get(name),
            "file": name,
            "entry": entry,
            "guess": guess,
            "confidence": confidence,
        }
