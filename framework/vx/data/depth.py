"""Turning deep values, of 16 or 32 bits, into the 256 levels that a network gets."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Bounds = tuple[float, float]  # The values that become black and white.
# "image" takes each image's own bounds. "type" guesses them from its number type, as format 1 models do.
PixelRange = Bounds | Literal["image", "type"]

DEPTH_RULE = (
    "If the image has more than 8 bits a channel, first turn each value v into 8 bits with pixel_range, "
    "which is [black, white]: round(255 * clip((v - black) / (white - black), 0, 1))."
)
SAMPLE = 250_000
NO_DATA_GAP = 8  # One value this many times the others' span away from them is a filler, such as -9999.


def bounds_of(values: NDArray[Any]) -> Bounds:
    """The darkest and brightest of one image [height, width, ...], apart from hot pixels and "no data"."""
    step = 1 + math.isqrt(values.size // SAMPLE)
    sample = values[::step, ::step].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0.0, 0.0
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    if inner.size > sample.size / 10 and (reach := NO_DATA_GAP * np.ptp(inner)):
        sample = sample[(sample >= inner.min() - reach) & (sample <= inner.max() + reach)]
    return _without_outliers(sample, sample, 0.001)


def is_ill_suited(bounds: Bounds, pixel_range: PixelRange) -> bool:
    """Whether an image with these bounds comes out nearly blank on a range, or mostly clipped."""
    if isinstance(pixel_range, str) or bounds[0] == bounds[1]:
        return False
    (low, high), (black, white) = bounds, pixel_range
    overlap = min(high, white) - max(low, black)
    return overlap < (high - low) / 4 or (
        overlap < (white - black) / 14 and high < black + (white - black) / 14
    )


def common_range(bounds: NDArray[Any]) -> Bounds:
    """One range for images with these bounds [N, 2], apart from the odd image that is far outside it."""
    low, high = _without_outliers(bounds[:, 0], bounds[:, 1], 0.02)
    if 0 < low < high / 4:  # Little is lost by keeping zero black, and ratios of brightness stay true.
        low = 0.0
    return low, high if high > low else low + max(1.0, abs(low))


def _without_outliers(lows: NDArray[Any], highs: NDArray[Any], share: float) -> Bounds:
    low = float(np.quantile(lows, share, method="higher"))
    high = float(np.quantile(highs, 1 - share, method="lower"))
    reach = high - low if high > low else np.inf
    return float(lows[lows >= low - reach].min()), float(highs[highs <= high + reach].max())


def to_levels(values: NDArray[Any], bounds: Bounds, pixel_range: PixelRange) -> NDArray[np.uint8]:
    """`bounds` are the image's own. Values outside the range are clipped, and NaN is black."""
    if pixel_range == "type":
        low, high = _range_of_type(values)
    elif pixel_range == "image":
        low, high = common_range(np.array([bounds]))
    else:
        low, high = pixel_range
    scaled = np.nan_to_num(values.astype(np.float32), copy=False, nan=low).clip(low, high)
    scaled -= low
    scaled *= 255 / (high - low)
    return scaled.round(out=scaled).astype(np.uint8)


def _range_of_type(values: NDArray[Any]) -> Bounds:
    if values.dtype == np.uint16:
        return 0, 65535
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    low, high, is_float = min(float(finite.min()), 0), float(finite.max()), values.dtype.kind == "f"
    usual = (1, 255, 65535) if is_float else (255, 65535)
    white = next((limit for limit in usual if high <= 2 * limit), high)
    return 0 if is_float and low >= -white / 2 else low, white
