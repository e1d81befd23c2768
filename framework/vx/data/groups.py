"""Which images belong together: those that the user groups, copies of a picture and shots of one thing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import PurePosixPath

from vx.cache import read_record, write_record
from vx.data import decode, linking
from vx.data.dataset import Sample, natural
from vx.data.hashes import digest
from vx.data.linking import NOISE, Match, join
from vx.data.pixels import PixelCache


class Likeness:
    """The matches among a list of readable images. Without `search`, only the same pixels match."""

    def __init__(self, samples: Sequence[Sample], pixels: PixelCache, search: bool = True) -> None:
        self.samples, self._keys = samples, pixels.keys
        keys = [pixels.keys[sample] for sample in samples]
        first: dict[int, int] = {}
        self._same = [
            first.setdefault(key, row) for row, key in enumerate(pixels.read(keys, "pixel_hash").tolist())
        ]
        rows = [first[key] for key in sorted(first)]  # So that names and order change nothing.
        self._matches: list[Match] = []
        if search and len(rows) > 1:
            name = digest(decode.VERSION, linking.VERSION, sorted(first))
            found = read_record("copies", name)
            if found is None:
                from vx.data.copies import find_matches  # It needs torch.

                thumbnails = pixels.read([keys[row] for row in rows], "thumbnail")
                found = [astuple(match) for match in find_matches(thumbnails)]
                write_record("copies", name, found)
            self._matches = [Match(rows[a], rows[b], mismatch) for a, b, mismatch in found]
        self.classes_look_alike = self._things_are_classes()
        if self.classes_look_alike:
            self._matches = [match for match in self._matches if match.mismatch < NOISE]

    def _things_are_classes(self) -> bool:
        """Whether most classes would each be one thing. Then that is just how the class looks."""
        sizes = Counter(sample.label for sample in self.samples if sample.label)
        swallowed = set()
        for members in self.same_thing():
            counts = Counter(sample.label for sample in members if sample.label)
            swallowed |= {name for name, count in counts.items() if count >= max(4, 0.7 * sizes[name])}
        return bool(self._matches) and len(sizes) > 1 and 2 * len(swallowed) > len(sizes)

    def same_pixels(self) -> list[list[Sample]]:
        return self._sets([])

    def same_picture(self) -> list[list[Sample]]:
        return self._sets((match.first, match.second) for match in self._matches if match.is_copy)

    def same_thing(self) -> list[list[Sample]]:
        return self._sets((match.first, match.second) for match in self._matches)

    def groups(self) -> dict[Sample, str]:
        """A name for each image's group, which stays the same as far as can be when images come and go."""
        first: dict[str, int] = {}
        pairs = [(first.setdefault(s.group, row), row) for row, s in enumerate(self.samples) if s.group]
        names: dict[Sample, str] = {}
        for members in self._sets(pairs + [(match.first, match.second) for match in self._matches]):
            named = [sample.group for sample in members if sample.group]
            names |= dict.fromkeys(members, min(named) if named else self._keys[self._original(members)])
        return names

    def _original(self, members: list[Sample]) -> Sample:
        """A copy tends to have a longer name or to be a JPEG file, and a later shot a higher number."""

        def lateness(sample: Sample) -> tuple[object, ...]:
            path = PurePosixPath(sample.name)
            is_lossy = path.suffix.lower() in (".jpg", ".jpeg", ".webp")
            return (
                sample.label is None,
                len(path.stem),
                natural(path.stem),
                is_lossy,
                len(path.parts),
                self._keys[sample],
            )

        return min(members, key=lateness) if len(members) > 1 else members[0]

    def _sets(self, pairs: Iterable[tuple[int, int]]) -> list[list[Sample]]:
        """Every image in one set, with those that have its pixels or that the pairs link it to."""
        sets: defaultdict[int, list[Sample]] = defaultdict(list)
        for sample, first in zip(
            self.samples, join(len(self.samples), [*enumerate(self._same), *pairs]), strict=True
        ):
            sets[first].append(sample)
        return list(sets.values())
