"""The geometry of charts. Templates draw it as SVG, which follows the page's theme and fonts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 420, 230
LEFT, RIGHT, TOP, BOTTOM = 48, 14, 10, 38
MAX_POINTS = 400
PALETTE = (
    "#3b82d6",
    "#e8832a",
    "#36a269",
    "#d9486a",
    "#8e6bd8",
    "#1fb0c0",
    "#c9a716",
    "#a86f4c",
    "#d56cc4",
    "#7f8b99",
)

Point = tuple[float, float]


def colour(index: int) -> str:
    """A colour for a class or a curve. Past the palette, hues advance by the golden angle."""
    return (
        PALETTE[index]
        if index < len(PALETTE)
        else f"hsl({index * 137.5 % 360:.0f} 60% {42 + index % 3 * 9}%)"
    )


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    curves: dict[str, list[Point]]
    bars: dict[str, list[tuple[float, float, float]]]  # x, and both ends of an interval.
    box: tuple[int, ...] = (WIDTH, HEIGHT, LEFT, WIDTH - RIGHT, HEIGHT - BOTTOM)


def ticks(low: float, high: float, smallest_step: float) -> list[float]:
    """Round numbers, about five, that enclose a range."""
    rough = max((high - low) / 5, smallest_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= rough * 0.999)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [n * step for n in range(first - (first == last > 0), last + 1 + (first == last <= 0))]


def line_chart(
    title: str,
    x_title: str,
    curves: Mapping[str, Sequence[Point]],
    *,
    percent: bool = False,
    intervals: Mapping[str, Sequence[tuple[float, float, float]]] | None = None,
    x_names: Sequence[str] = (),
) -> Chart | None:
    """`x_names` stand at x = 0, 1, 2 and so on. There is no chart without points."""
    curves, intervals = {name: points for name, points in curves.items() if points}, intervals or {}
    if not curves:
        return None
    xs = [x for points in curves.values() for x, _ in points]
    ys = [y for points in curves.values() for _, y in points]
    ys += [end for bars in intervals.values() for _, *ends in bars for end in ends]
    x_ticks, y_ticks = ticks(min(xs), max(xs), 1), ticks(min(ys), max(ys), 0.01 if percent else 1e-4)
    x_low, x_high = (-0.5, len(x_names) - 0.5) if x_names else (x_ticks[0], x_ticks[-1])

    def across(x: float) -> float:
        return round(LEFT + (x - x_low) / (x_high - x_low) * (WIDTH - LEFT - RIGHT), 1)

    def down(y: float) -> float:
        return round(TOP + (y_ticks[-1] - y) / (y_ticks[-1] - y_ticks[0]) * (HEIGHT - TOP - BOTTOM), 1)

    def thin(points: Sequence[Point]) -> list[Point]:
        return [*points[: -1 : math.ceil(len(points) / MAX_POINTS)], points[-1]]

    return Chart(
        title,
        x_title,
        [(across(x), name) for x, name in enumerate(x_names)] or [(across(x), f"{x:g}") for x in x_ticks],
        [(down(y), f"{y:.0%}" if percent else f"{y:.4g}") for y in y_ticks],
        {name: [(across(x), down(y)) for x, y in thin(points)] for name, points in curves.items()},
        {name: [(across(x), down(a), down(b)) for x, a, b in bars] for name, bars in intervals.items()},
    )
