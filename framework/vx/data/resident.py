"""Keeping the training images on the GPU, where they fit."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from vx.data.images import Images
from vx.data.transfer import send

UPLOAD = 1024  # Images in each copy to the device.


def room_for_images(device: torch.device) -> int:
    """In bytes. The rest of the device's memory is for the network."""
    return torch.cuda.get_device_properties(device).total_memory // 5 if device.type == "cuda" else 0


class Resident:
    """The squares that a stage cuts its views from. Each is uploaded once, however many streams have it."""

    def __init__(self, device: torch.device) -> None:
        self._rows: dict[str, int] = {}
        self._squares = torch.empty(0, dtype=torch.uint8, device=device)

    def read_each(self, images: Images, batches: Iterable[Sequence[int]]) -> Iterator[Tensor]:
        """Each batch's squares: on the device if there is room for all of `images`, else on the CPU."""
        device = self._squares.device
        new = list({key: i for i, key in enumerate(images.keys) if key not in self._rows}.values())
        held, side = len(self._rows), images.crop_size
        is_other_size = held and self._squares.shape[1] != side
        if is_other_size or (held + len(new)) * 3 * side**2 > room_for_images(device):
            return images.read_each("crop", batches)
        if new:
            squares = self._squares.new_empty(held + len(new), side, side, 3)
            if held:
                squares[:held] = self._squares
            parts = images.read_each("crop", (new[i : i + UPLOAD] for i in range(0, len(new), UPLOAD)))
            for room, part in zip(squares[held:].split(UPLOAD), parts, strict=True):
                room.copy_(part)
            self._squares = squares
            self._rows |= {images.keys[i]: row for row, i in enumerate(new, held)}
        rows = torch.tensor([self._rows[key] for key in images.keys])
        return (self._squares[send(rows[positions], device)] for positions in batches)
