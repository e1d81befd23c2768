"""For code that serves both NumPy and torch. Importing torch takes seconds, so answers do without it."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = Any  # A NumPy array or a tensor. What comes back is of the kind that went in.
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]  # Positions.


def library_of(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def like(array: Array, values: Any) -> Array:
    """`values` in the library, and on the device, of `array`."""
    return library_of(array).asarray(values, device=array.device)


def unit_rows(rows: Floats) -> Floats:
    units: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    return units


def shuffled(count: int, seed: int = 0) -> Rows:
    return np.random.default_rng(seed).permutation(count)
