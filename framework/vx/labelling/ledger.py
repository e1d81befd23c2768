"""Every image's label, kept in step with the labels file, which other programs may change too."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vx.data.dataset import Sample, clean
from vx.data.entries import REVIEWS, WAS, Entry, is_a_source
from vx.data.folders import Reading
from vx.data.label_file import LabelFile, has_text
from vx.data.labels import loosely
from vx.data.layouts import folders_are_classes
from vx.errors import UserError, plural, some
from vx.targets.tags import NO_TAGS, split_tags
from vx.targets.target import Target

SETTLING_SECONDS = 0.2  # Another program may be half way through writing the file.
MAX_LABEL = 2000


@dataclass(frozen=True)
class Change:
    file: str
    before: Entry  # As the page knew it. If that is out of date, the change would undo somebody else's.
    after: Entry

    def applied_to(self, entry: Entry) -> Entry:
        """The cells that it doesn't change stay as they are now."""
        before, after = asdict(self.before), asdict(self.after)
        return replace(entry, **{name: after[name] for name in after if after[name] != before[name]})


Step = dict[str, tuple[Entry | None, Entry]]  # One save: each row before, if there was one, and after.


class Ledger:
    """`read` reads the folder, with the labels file or without. Callers take turns."""

    def __init__(self, path: Path, read: Callable[[Path | None], Reading], label_column: str | None) -> None:
        self.path, self._read, self._label_column = path, read, label_column
        self._steps: list[Step] = []
        self._is_stale, self.version = False, 0
        self._refused: tuple[bytes | None, str] = None, ""  # So that a bad file is parsed only once.
        self.notices: list[str] = []
        self.entries: dict[str, Entry] = {}  # The latest to change come last.
        self.reading = self._load()

    def _load(self) -> Reading:
        while True:
            content = self._on_disk()
            reading = self._read(self.path if has_text(self.path) else None)
            file = LabelFile(self.path, reading.sheet, self._label_column, reading.dataset.label_kind())
            if file.content == content:
                break
        self._file, self._folder_labels, self._is_stale = file, reading.folder_labels, False
        samples = [*reading.dataset.samples(), *reading.excluded]
        now = {s.name: file.entries.get(s.name) or Entry(s.label or "") for s in samples}
        # A held-out image without a label is in no split.
        dropped = {name: file.entries.get(name, Entry()) for name in self.entries.keys() - now.keys()}
        self.entries = self.entries | dropped | now
        self.kind = reading.dataset.label_kind()
        self.counts = self.kind.tally(entry.label for entry in self.entries.values())
        self.version += 1
        return reading

    def waiting(self) -> list[str]:
        """The images whose rows are blank, as `vx suggest` leaves them."""
        return [name for name, entry in self._file.entries.items() if not entry.label and not entry.review]

    def follow_file(self) -> None:
        """Take in another program's changes.

        A spreadsheet saves what it opened, without the labels that were given here since. Those are put back.
        """
        content = self._on_disk()
        if content == self._file.content and not self._is_stale:
            return
        if content == self._refused[0]:
            raise UserError(self._refused[1])
        earlier = None
        while content != earlier:
            time.sleep(SETTLING_SECONDS)
            earlier, content = content, self._on_disk()
        if not content.strip() and self._file.entries:
            self._is_stale = True
            raise UserError(f"{self.path} has gone or is empty. Put it back, or start vx label again.")
        try:
            self._load()
        except UserError as error:
            self._refused = content, str(error)
            raise
        steps = _steps_lacking(self._steps, self._file.entries)
        then = {name: before for step in reversed(steps) for name, (before, _) in step.items()}
        now = {name: after for step in steps for name, (_, after) in step.items()}
        as_they_were = (name for name in now if self._file.entries.get(name) == then[name])
        lost = {name: now[name] for name in as_they_were if now[name] != then[name]}
        if lost:
            self._write(lost)
            self.notices.append(
                f"{self.path.name} was saved from an older copy. Its changes are kept, and "
                f"{plural(len(lost), 'decision')} that it lacked are back. To take one back, use Undo."
            )

    def apply(self, changes: Sequence[Change]) -> list[str]:
        """Save them, and return the images that have meanwhile got another label, which they keep."""
        self.follow_file()
        gone = [change.file for change in changes if change.file not in self.entries]
        if gone and len(gone) == len(changes):
            raise ValueError(f"There is no image '{gone[0]}'.")
        if gone:
            self.notices.append(f"Not saved, since these images have gone: {some(gone)}.")
            changes = [change for change in changes if change.file in self.entries]
        for change in changes:
            _check(change, self.kind)
        stale = [c.file for c in changes if self.entries[c.file].label not in (c.before.label, c.after.label)]
        refused = set(stale)
        merged = ((c.file, c.applied_to(self.entries[c.file])) for c in changes if c.file not in refused)
        wanted = {name: entry for name, entry in merged if entry != self.entries[name]}
        if wanted:
            before = {name: self._file.entries.get(name) for name in wanted}
            self._write(wanted)
            self._steps.append({name: (before[name], self.entries[name]) for name in wanted})
        return stale

    def renaming(self, old: str, new: str) -> list[Change]:
        def renamed(label: str) -> str:
            names = self.kind.classes_in(label)
            return self.kind.label_of(names - {old} | {new}) if old in names else label

        changes = []
        for name, entry in self.entries.items():
            source = WAS + renamed(entry.unaided) if entry.unaided else entry.source
            if (after := Entry(renamed(entry.label), source, entry.review)) != entry:
                changes.append(Change(name, entry, after))
        return changes

    def _write(self, wanted: Mapping[str, Entry]) -> None:
        staying = self.counts - self.kind.tally(self.entries[name].label for name in wanted)
        spellings = {loosely(name): name for name in staying}

        def spell(label: str) -> str:
            names = map(clean, self.kind.classes_in(label))
            return label and self.kind.label_of(spellings.setdefault(loosely(name), name) for name in names)

        spelt = {name: replace(entry, label=spell(entry.label)) for name, entry in wanted.items()}
        self._is_stale = True
        self._file.write(self._folders_to_copy(spelt) | spelt)
        self._is_stale = False
        self.counts = staying + self.kind.tally(entry.label for entry in spelt.values())
        for name, entry in spelt.items():
            del self.entries[name]
            self.entries[name] = entry
        self.version += 1

    def _folders_to_copy(self, wanted: Mapping[str, Entry]) -> dict[str, Entry]:
        """After a rename, say, the file would no longer look like corrections to the class folders."""
        rows = {**self._file.entries, **wanted} if any(self._folder_labels) else {}
        # A new label column would be blank in the rows that are there, which overrides their folders.
        if self._file.has_labels and all(_are_corrected(folders, rows) for folders in self._folder_labels):
            return {}
        by_folder, self._folder_labels = self._folder_labels, []
        return {s.name: self.entries[s.name] for folders in by_folder for s in folders if s.name not in rows}

    def _on_disk(self) -> bytes:
        try:
            return self.path.read_bytes() if self.path.exists() else b""
        except OSError as error:
            raise UserError(f"Can't read {self.path}: {error.strerror}.") from error


def _are_corrected(folders: Mapping[Sample, str], rows: Mapping[str, Entry]) -> bool:
    labels = {sample: rows[sample.name].label for sample in folders if sample.name in rows}
    if not labels:
        return True
    try:
        given = {sample: label for sample, label in labels.items() if label}
        return set(given.values()) <= set(folders.values()) and folders_are_classes(folders, given)
    except UserError:
        return False


def _steps_lacking(steps: list[Step], rows: Mapping[str, Entry]) -> list[Step]:
    """Those since the version that the rows are closest to."""
    distance, least, first = 0, 0, len(steps)
    for number in reversed(range(len(steps))):
        distance += sum(
            (rows.get(name) != before) - (rows.get(name) != after)
            for name, (before, after) in steps[number].items()
        )
        if distance < least:
            least, first = distance, number
    return steps[first:]


def _check(change: Change, kind: Target) -> None:
    entry = change.after
    if len(entry.label) > MAX_LABEL or entry.review not in REVIEWS or not is_a_source(entry.source):
        raise ValueError(f"That is no label. It has at most {MAX_LABEL} characters.")
    if entry.label in ("", change.before.label):
        return
    if kind.is_exclusive and entry.label == NO_TAGS:
        raise ValueError(f"A class can't be called {NO_TAGS}, which stands for no tags.")
    if (
        not kind.is_exclusive
        and entry.label != NO_TAGS
        and len(split_tags(entry.label)) <= entry.label.count(";")
    ):
        raise ValueError("A tag can't be called none, which stands for no tags.")
