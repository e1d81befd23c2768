"""The tensors of a model file, as far as they are needed without torch."""

import hashlib
import json
import mmap
from collections.abc import Mapping
from pathlib import Path

from safetensors import safe_open

from vx.arrays import Array
from vx.errors import UserError
from vx.inference.decision import Decision, linear_head
from vx.inference.novelty import PREFIX, Novelty
from vx.runs.card import Card
from vx.targets.target import target_named


def check_tensors(path: Path, card: Card) -> None:
    """Their `fingerprint`, taken from the file's bytes. Reading the card has checked its layout."""
    content = hashlib.sha256()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        start = 8 + int.from_bytes(mapped[:8], "little")
        header = json.loads(mapped[8:start])
        with memoryview(mapped) as view:
            for key in sorted(header.keys() - {"__metadata__"}):
                first, last = header[key]["data_offsets"]
                content.update(key.encode())
                content.update(view[start + first : start + last])
    if content.hexdigest() != card.sha256:
        raise UserError(f"{path} is damaged: its weights don't match its checksum. Copy it again.")


def read_decision(path: Path, card: Card) -> Decision:
    with safe_open(path, "numpy") as file:
        keys = [key for key in file.keys() if key.startswith(("head.", PREFIX))]  # noqa: SIM118
        return decision_of(card, {key: file.get_tensor(key) for key in keys})


def decision_of(card: Card, weights: Mapping[str, Array]) -> Decision:
    head = linear_head(weights["head.weight"], weights["head.bias"])
    target = target_named(card.target, card.classes, card.thresholds)
    return Decision(head, target, card.temperature, card.operating_point, Novelty.read(weights))
