"""Calibration: how many of the rows with a given score are positive."""

import numpy as np

from fairattn.metrics.intervals import Estimate, rate_bounds
from fairattn.metrics.results import Band

BANDS = 10
_MOST_POINTS = 12  # a scale of so few points has a band for each


def are_probabilities(scores: np.ndarray) -> bool:
    return not ((scores < 0) | (scores > 1)).any()


class Bands:
    """The same bands for every group: tenths of 0 to 1, each point of a short scale, or else tenths of the rows."""

    def __init__(self, scores: np.ndarray) -> None:
        self._are_probabilities = are_probabilities(scores)
        if not self._are_probabilities and len(points := np.unique(scores)) <= _MOST_POINTS:
            self._lows = self._highs = points
        else:
            edges = np.linspace(0, 1, BANDS + 1)
            edges = edges if self._are_probabilities else np.unique(np.quantile(scores, edges))
            self._lows, self._highs = edges[:-1], edges[1:]

    def of(
        self, negatives: np.ndarray, positives: np.ndarray, worth: float = 1
    ) -> tuple[tuple[Band, ...], Estimate | None]:
        """From sorted scores: the bands with rows, and for probabilities the expected calibration error."""
        parts = [np.split(side, side.searchsorted(self._highs[:-1], "right")) for side in (negatives, positives)]
        misses, hits = np.array([list(map(len, side)) for side in parts])
        totals = np.array([[part.sum() for part in side] for side in parts]).sum(0)
        filled = misses + hits > 0
        rows, hits = (misses + hits)[filled], hits[filled]
        means, shares = totals[filled] / rows, hits / rows
        ends = np.array([self._lows, self._highs])[:, filled]
        columns = (*(ends.round(1) if self._are_probabilities else ends), rows, means, shares)
        listed = zip(*(column.tolist() for column in (*columns, *rate_bounds(hits * worth, rows * worth))), strict=True)
        bands = tuple(Band(low, high, n, mean, share, (a, b)) for low, high, n, mean, share, a, b in listed)
        if not (bands and self._are_probabilities):
            return bands, None
        low, high = rate_bounds(hits * worth, rows * worth, len(rows))
        distances = (abs(shares - means), abs(means.clip(low, high) - means), np.maximum(high - means, means - low))
        return bands, Estimate(*(float(np.average(part, weights=rows)) for part in distances))
