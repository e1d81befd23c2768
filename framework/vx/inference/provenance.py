"""Which images some weights have learnt from. It travels with them, and adds up over runs."""

import base64
import json
from collections.abc import Collection
from dataclasses import dataclass, fields, replace

KEY = "vx.provenance"  # In the metadata of a model file or of an exported backbone.
DIGITS = 16  # Hexadecimal, in each mark of an image.


@dataclass(frozen=True)
class Provenance:
    labeled: frozenset[str] = frozenset()  # The backbone was trained on these, with their labels.
    unlabeled: frozenset[str] = frozenset()  # And on these, without.
    head: frozenset[str] = frozenset()  # The head was fitted on these labels.

    def __or__(self, other: Provenance) -> Provenance:
        labeled = self.labeled | other.labeled
        return Provenance(labeled, (self.unlabeled | other.unlabeled) - labeled, self.head | other.head)

    @property
    def of_backbone(self) -> Provenance:
        return replace(self, head=frozenset())

    def knows_label(self, marks: Collection[str]) -> bool:
        return not (self.labeled.isdisjoint(marks) and self.head.isdisjoint(marks))

    def has_seen(self, marks: Collection[str]) -> bool:
        return self.knows_label(marks) or not self.unlabeled.isdisjoint(marks)

    def dump(self) -> str:
        sets = {"labeled": self.labeled, "unlabeled": self.unlabeled, "head": self.head - self.labeled}
        packed = {name: bytes.fromhex("".join(sorted(members))) for name, members in sets.items()}
        return json.dumps({name: base64.b64encode(content).decode() for name, content in packed.items()})

    @classmethod
    def parse(cls, text: str) -> Provenance:
        packed = json.loads(text)
        digits = (base64.b64decode(packed[field.name]).hex(" ", DIGITS // 2) for field in fields(cls))
        return cls(*(frozenset(each.split()) for each in digits))
