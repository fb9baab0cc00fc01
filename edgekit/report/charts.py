"""The geometry of charts. Positions are percentages, so that a chart fits any width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    def at(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 100."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    def down(self, value: float) -> float:
        """The same from the top, for an upright axis."""
        return round(100 - self.at(value), 2)


def axis(values: Iterable[float | None], *, zero: bool = True, least_span: float = 0) -> Axis:
    """Round ticks around the values. `least_span` keeps noise from filling the chart."""
    known = [value for value in values if value is not None] + ([0.0] if zero else [])
    low, high = min(known, default=0.0), max(known, default=0.0)
    if high - low < least_span:
        low = high - least_span
    if high == low:
        high = low + 1
    rough = (high - low) / 5
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return Axis([round(index * step, 10) for index in range(first, last + 1)])


@dataclass(frozen=True)
class Curve:
    x: Axis
    y: Axis
    points: str  # for a polyline in a box of 100 by 100


def curve(
    pairs: Sequence[tuple[float, float | None]], *, zero: bool = True, least_span: float = 0
) -> Curve | None:
    """None where fewer than two points are known."""
    known = [(x, y) for x, y in pairs if y is not None]
    if len(known) < 2:
        return None
    across = axis(x for x, _ in known)
    up = axis((y for _, y in known), zero=zero, least_span=least_span)
    return Curve(across, up, " ".join(f"{across.at(x)},{up.down(y)}" for x, y in known))


def stack(parts: dict[str, float], along: Axis) -> list[tuple[str, float, float, float]]:
    """Name, value, start and width of each part of a stacked bar."""
    pieces, total = [], 0.0
    for name, value in parts.items():
        pieces.append((name, value, along.at(total), along.at(value)))
        total += value
    return pieces
