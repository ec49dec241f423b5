"""Intervals from replicates, for a rate, a worst cell or a widest gap, and for the difference of two models' figures.

The least of many noisy rates is too low, and lower still in a replicate, so its percentiles are no interval. As in
uncertainty/extremes.py, a figure is the largest of many *contrasts*, each a signed sum of rates, and a bound is put
together from the contrasts' own percentiles. The replicates show which contrasts may be the largest.
"""

from dataclasses import dataclass

import numpy as np

from fairattn.metrics.intervals import Estimate

_MOST_TRIED = 16
_RIVALS_SHARE = 0.8  # the contrasts that lead in so many of the replicates pay for the choice among them


@dataclass(frozen=True, eq=False)
class Largest:
    """A figure that is the largest of some contrasts between `rates`."""

    rates: np.ndarray  # (places, 1 + replicates)
    leaders: np.ndarray  # (terms, 1 + replicates): the places of the largest contrast
    weights: np.ndarray  # (terms,)

    @classmethod
    def minus_lowest(cls, rates: np.ndarray) -> "Largest":
        flat = rates.reshape(-1, rates.shape[-1])
        return cls(flat, np.fmin(flat, np.inf).argmin(0)[None], np.array([-1.0], np.float32))

    @classmethod
    def widest_gap(cls, rates: np.ndarray) -> "Largest":
        """`rates` are (kinds, groups, columns, 1 + replicates). A column's gap is the mean over the kinds."""
        tops, bottoms = np.fmax(rates, -np.inf), np.fmin(rates, np.inf)
        gaps = np.where((~np.isnan(rates)).sum(1) > 1, tops.max(1) - bottoms.min(1), -np.inf).mean(0)
        column, replicate = gaps.argmax(0), np.arange(rates.shape[-1])
        places = [
            np.ravel_multi_index((kind, groups[column, replicate], column), rates.shape[:-1])
            for kind in range(len(rates))
            for groups in (tops[kind].argmax(0), bottoms[kind].argmin(0))
        ]
        flat = np.where(np.isinf(gaps), np.nan, rates).reshape(-1, rates.shape[-1])
        return cls(flat, np.array(places), np.array([1, -1] * len(rates), np.float32) / len(rates))

    @property
    def value(self) -> float:
        return float(self.weights @ self.rates[self.leaders[:, 0], 0])

    def contenders(self) -> tuple[np.ndarray, int]:
        """The contrasts that lead most often, as (contrasts, terms), and how many may be the largest."""
        keys = np.ravel_multi_index(tuple(self.leaders), (len(self.rates),) * len(self.weights))
        _, examples, counts = np.unique(keys, return_index=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        rivals = int(np.searchsorted(np.cumsum(counts[order]), _RIVALS_SHARE * len(keys))) + 1
        return self.leaders[:, examples[order[:_MOST_TRIED]]].T, rivals

    def replicates_of(self, contrasts: np.ndarray) -> np.ndarray:
        return self.weights @ self.rates[contrasts, 1:]


def _low(replicates: np.ndarray, tail: float) -> np.ndarray:
    place = max(0, int(tail * (replicates.shape[-1] + 1)) - 1)
    return np.partition(replicates, place, axis=-1)[..., place]


def _around(value: float, low: float, high: float) -> Estimate | None:
    """Rounded, because the replicates have single precision."""
    ends = np.clip([value, min(low, value), max(high, value)], -1, 1)
    return None if np.isnan(value) else Estimate(*(round(float(end), 6) + 0.0 for end in ends))


def each_rate(lowered: np.ndarray, raised: np.ndarray, tail: float) -> list[Estimate | None]:
    """Both are (rates, 1 + replicates). Each interval holds for its rate alone."""
    return list(map(_around, lowered[:, 0], _low(lowered[:, 1:], tail), -_low(-raised[:, 1:], tail)))


def lowest_rate(lowered: np.ndarray, raised: np.ndarray, tail: float) -> Estimate | None:
    """The same for the lowest. Only the upper bound is a choice among many, and pays for it."""
    exists = ~np.isnan(lowered[:, -1])
    low, high = _low(lowered[exists, 1:], tail), -_low(-raised[exists, 1:], tail / exists.sum())
    return _around(np.nanmin(lowered[:, 0]), low.min(), high.min())


def gap(figure: Largest, tail: float) -> Estimate | None:
    if np.isnan(figure.value):
        return None
    contrasts, rivals = figure.contenders()
    replicates = figure.replicates_of(contrasts)
    low, high = _low(replicates, tail / rivals).max(), -_low(-replicates, tail).min()
    return _around(figure.value, max(0.0, low), high)


def lead(smaller: Largest, larger: Largest, tail: float) -> Estimate | None:
    """By how much the first figure lies below the second, which for a worst cell and for a gap is its gain."""
    if np.isnan(value := larger.value - smaller.value):
        return None
    return _around(value, _at_least(larger, smaller, tail), -_at_least(smaller, larger, tail))


def _at_least(first: Largest, second: Largest, tail: float) -> float:
    """max(A) - max(B) is the least over v of the most over u of A[u] - B[v]. Only the choice of u has a price."""
    (sure, rivals), (possible, _) = first.contenders(), second.contenders()
    theirs = second.replicates_of(possible)
    across = _low(first.replicates_of(sure)[:, None] - theirs, tail / rivals).max(0)
    alike = _low(first.replicates_of(possible) - theirs, tail / rivals)  # there the two models' errors cancel
    return float(np.maximum(across, alike).min())
