"""95% intervals for rates, and for minima and gaps of rates.

Each rate gets an exact (Clopper-Pearson) interval, widened so that all rates of one figure hold at once (Bonferroni).
A figure's bounds are then its extremes over that box, so they cover a true gap of 0, which a bootstrap never does.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, stdtrit

ALPHA = 0.05
MARGIN = 0.03  # a difference between two models that is too small to matter

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @property
    def interval(self) -> Interval:
        return (self.low, self.high)

    @property
    def within_noise(self) -> bool:
        """Of a difference."""
        return self.low <= 0 <= self.high


def is_within_margin(difference: Estimate) -> bool:
    return difference.low >= -MARGIN and difference.high <= MARGIN


def rate_bounds(hits: np.ndarray, cases: np.ndarray, simultaneous: int = 1) -> tuple[np.ndarray, np.ndarray]:
    tail = ALPHA / (2 * simultaneous)
    misses = cases - hits
    low = np.where(hits > 0, betaincinv(np.where(hits > 0, hits, 1), misses + 1, tail), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, np.where(misses > 0, misses, 1), 1 - tail), 1.0)
    return low, high


def each_rate(hits: np.ndarray, cases: np.ndarray) -> list[Estimate | None]:
    columns = (part.tolist() for part in (hits, cases, *rate_bounds(hits, cases)))
    return [Estimate(count / n, low, high) if n else None for count, n, low, high in zip(*columns, strict=True)]


def lowest_rate(hits: np.ndarray, cases: np.ndarray, tables: int = 1) -> Estimate | None:
    """The lowest of the rates that have cases. Its interval holds for this many such `tables` at once."""
    hits, cases = hits[cases > 0], cases[cases > 0]
    if not len(cases):
        return None
    low, high = rate_bounds(hits, cases, tables * len(cases))
    return Estimate(float((hits / cases).min()), float(low.min()), float(high.min()))


def rate_gap(hits: np.ndarray, cases: np.ndarray, simultaneous: int) -> Estimate | None:
    """Highest minus lowest of the rates that have cases. Undefined with fewer than two."""
    hits, cases = hits[cases > 0], cases[cases > 0]
    if len(cases) < 2:
        return None
    low, high = rate_bounds(hits, cases, simultaneous)
    # The widest gap lies between two different groups, so it starts at one of the two highest upper bounds.
    widest = max(high[group] - np.delete(low, group).min() for group in np.argsort(high)[-2:])
    return Estimate(float(np.ptp(hits / cases)), max(0.0, float(low.max() - high.min())), float(widest))


def rate_ratio(hits: np.ndarray, cases: np.ndarray, simultaneous: int) -> Estimate | None:
    """Lowest over highest of the rates that have cases. Undefined with fewer than two, or where all are 0."""
    hits, cases = hits[cases > 0], cases[cases > 0]
    if len(cases) < 2 or not hits.any():
        return None
    rates, (low, high) = hits / cases, rate_bounds(hits, cases, simultaneous)
    least = min(np.delete(low, group).min() / high[group] for group in np.argsort(high)[-2:])
    return Estimate(float(rates.min() / rates.max()), float(least), min(1.0, float(high.min() / low.max())))


def combined(function: Callable[[Sequence[float]], float], estimates: Iterable[Estimate | None]) -> Estimate | None:
    """Such as the least or the mean of those that are defined. The function rises with each, so bounds carry over."""
    defined = [(estimate.value, *estimate.interval) for estimate in estimates if estimate is not None]
    return Estimate(*map(function, zip(*defined, strict=True))) if defined else None


def mean_interval(values: np.ndarray, simultaneous: int = 1) -> Interval | None:
    """Student's, for the mean of independent values."""
    if len(values) < 2:
        return None
    half = stdtrit(len(values) - 1, 1 - ALPHA / (2 * simultaneous)) * values.std(ddof=1) / len(values) ** 0.5
    return float(values.mean() - half), float(values.mean() + half)
