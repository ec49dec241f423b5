"""A probe's figures, with their 95% intervals."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy.special import ndtri

from fairattn.metrics.intervals import ALPHA, Interval, mean_interval

ALL, PAIRS = "all", "pairs"


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    interval: Interval | None
    n: int  # of the units that the interval takes as independent
    unit: str
    unbiased: float  # the value of a model without this bias
    is_fraction: bool = True
    by_unit: np.ndarray | None = field(default=None, compare=False, repr=False)  # where `value` is their mean

    def to_dict(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self) if part.compare}


def mean_figure(name: str, values: np.ndarray, bounds: Interval, unit: str, unbiased: float) -> Figure:
    interval, is_fraction = bounded_interval(values, *bounds), bool(np.isfinite(bounds).all())
    return Figure(name, float(values.mean()), interval, len(values), unit, unbiased, is_fraction, values)


def difference(one: Figure, other: Figure) -> dict[str, Any]:
    """`one` minus `other`, on the same items."""
    if one.by_unit is None or other.by_unit is None:
        return {"value": one.value - other.value, "interval": None}
    changes = one.by_unit - other.by_unit
    interval = bounded_interval(changes, -np.inf, np.inf)
    if one.unit == PAIRS:  # Student's is too narrow where few answers flip: Agresti and Min (2005), and one more flip
        count = len(changes) + 2
        mean = changes.sum() / count
        half = ndtri(1 - ALPHA / 2) * np.sqrt((((changes**2).sum() + 1) / count - mean**2) / count) + 1 / count
        interval = float(mean - half), float(mean + half)
    return {"value": one.value - other.value, "interval": interval}


def bounded_interval(values: np.ndarray, lowest: float, highest: float, simultaneous: int = 1) -> Interval | None:
    """Student's, within the figure's range. Where all values are equal it has nothing to go by, and there is none."""
    interval = mean_interval(values, simultaneous) if np.ptp(values) else None
    return interval and (max(lowest, interval[0]), min(highest, interval[1]))
