"""Means and differences over seeds, with intervals that count both the seeds' and the images' luck."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from vx.runs.metrics import Z95, wilson_interval

Hits = Mapping[str, float]  # One run: 1 or 0 for each held-out image.


def summarise(runs: Sequence[Hits]) -> dict[str, float | list[float] | None]:
    scores = [fmean(run.values()) for run in runs]
    mean, images, half = fmean(scores), len(_by_image(runs)), _over_seeds(scores)
    low, high = wilson_interval(mean * images, images)
    return {
        "mean": mean,
        "std": stdev(scores) if len(scores) > 1 else None,
        "interval": [max(0, min(low, mean - half)), min(1, max(high, mean + half))],
        "seeds": scores,
    }


def difference(first: Sequence[Hits], second: Sequence[Hits]) -> tuple[float, float]:
    """First minus second, paired by seed and image, and the half-width of its 95% interval."""
    gaps = [
        {name: a[name] - b[name] for name in a.keys() & b.keys()} for a, b in zip(first, second, strict=True)
    ]
    by_seed = [fmean(gap.values()) for gap in gaps]
    # One imagined image each way keeps a few lucky ones from looking like certainty.
    by_image = [*_by_image(gaps), 1, -1]
    return fmean(by_seed), max(_over_seeds(by_seed), Z95 * stdev(by_image) / math.sqrt(len(by_image)))


def _over_seeds(values: Sequence[float]) -> float:
    from scipy.stats import t

    count = len(values)
    return float(t.ppf(0.975, count - 1)) * stdev(values) / math.sqrt(count) if count > 1 else 0


def _by_image(runs: Sequence[Hits]) -> list[float]:
    seen: defaultdict[str, list[float]] = defaultdict(list)
    for run in runs:
        for name, value in run.items():
            seen[name].append(value)
    return [fmean(values) for values in seen.values()]
