"""Finding the images that are much darker or more blurred than the others."""

from collections.abc import Mapping

import numpy as np

from vx.console import progress
from vx.data.dataset import Pixels, Sample
from vx.data.decode import Decoder
from vx.data.depth import PixelRange
from vx.data.hashes import digest
from vx.data.store import Store
from vx.data.workers import in_parallel
from vx.errors import Unreadable

SIDE = 192  # Blur that doesn't show at this size doesn't trouble a network either.
# Of the typical image's figure. What is dark or soft among photographs is usual among X-rays.
DARK, BLURRED = 0.3, 0.42
ROW = np.dtype([("brightness", np.float32, ()), ("sharpness", np.float32, ())])


def dark_and_blurred(
    keys: Mapping[Sample, str], pixel_range: PixelRange
) -> tuple[list[Sample], list[Sample]]:
    """`keys` are the content hashes of readable images. The worst come first."""
    store = Store("pixels", digest("quality", SIDE, pixel_range), ROW)
    missing = {key: sample.source for sample, key in keys.items() if key not in store}
    decoder = Decoder(SIDE, pixel_range)

    def measured(key: str) -> tuple[float, float]:
        advance(1)
        return measure(np.asarray(decoder.picture(missing[key]).convert("L")))

    with progress("Looking for blur", len(missing)) as advance:
        rows = zip(missing, in_parallel(measured, missing), strict=True)
        store.add((key, row) for key, row in rows if not isinstance(row, Unreadable))
    samples = [sample for sample, key in keys.items() if key in store]

    def far_below(field: str, share: float) -> list[Sample]:
        values = store.read([keys[sample] for sample in samples], field)
        limit = share * np.median(values) if samples else 0
        return [samples[row] for row in values.argsort(kind="stable").tolist() if values[row] < limit]

    return far_below("brightness", DARK), far_below("sharpness", BLURRED)


def measure(grey: Pixels) -> tuple[float, float]:
    """Of its brightest part and its sharpest edges, so that a dark or soft background doesn't count."""
    values = grey.astype(np.float32)
    if min(values.shape) < 5:
        return float(values.max()), 1.0
    around = values[1:-3, 2:-2] + values[3:-1, 2:-2] + values[2:-2, 1:-3] + values[2:-2, 3:-1]
    fine = abs(4 * values[2:-2, 2:-2] - around)
    coarse = abs(values[4:, 2:-2] - values[:-4, 2:-2]) + abs(values[2:-2, 4:] - values[2:-2, :-4])
    return _near_top(values), _near_top(fine) / (_near_top(coarse) + 1)


def _near_top(values: np.typing.NDArray[np.float32]) -> float:
    rank = int(0.995 * values.size)
    return float(np.partition(values.ravel(), rank)[rank])
