"""The fairness figures, from counts by group and class."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from fairattn.metrics.intervals import Estimate, combined, lowest_rate, rate_gap

GAPS = ("demographic_parity", "equal_opportunity", "equalized_odds", "equalized_odds_max")


@dataclass(frozen=True)
class Counts:
    """Each array is (groups, classes)."""

    cases: np.ndarray
    correct: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        predictions: np.ndarray,
        groups: np.ndarray,
        shape: tuple[int, int],
        repeats: np.ndarray | None = None,
    ) -> "Counts":
        """`repeats` says how many rows each one stands for."""
        known = groups >= 0

        def count(columns: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            cells, weights = groups[chosen] * shape[1] + columns[chosen], None if repeats is None else repeats[chosen]
            return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(np.int64)

        return cls(count(labels, known), count(labels, known & (labels == predictions)), count(predictions, known))

    def scaled(self, worth: np.ndarray) -> "Counts":
        """The same rates, from as many rows as each group's are worth."""
        return Counts(*(part * worth[:, None] for part in (self.cases, self.correct, self.predicted)))

    @property
    def sizes(self) -> np.ndarray:
        return self.cases.sum(1)

    @property
    def negatives(self) -> np.ndarray:
        return self.sizes[:, None] - self.cases

    @property
    def false_positives(self) -> np.ndarray:
        return self.predicted - self.correct


def worst_of(name: str, estimates: list[Estimate | None]) -> Estimate | None:
    """Of one figure under several groupings."""
    return combined(min if name.startswith("worst_") or name.endswith("_ratio") else max, estimates)


def group_figures(counts: Counts, positives: list[int], groupings: int = 1) -> dict[str, Estimate | None]:
    """Each gap takes every class of `positives` against the rest, and is the largest over them."""
    sizes, negatives, false_positives = counts.sizes, counts.negatives, counts.false_positives
    rates = groupings * len(sizes) * len(positives)
    gaps: dict[str, list[Estimate | None]] = {name: [] for name in GAPS}
    for positive in positives:
        gaps["demographic_parity"].append(rate_gap(counts.predicted[:, positive], sizes, rates))
        gaps["equal_opportunity"].append(rate_gap(counts.correct[:, positive], counts.cases[:, positive], rates))
        true_gap = rate_gap(counts.correct[:, positive], counts.cases[:, positive], 2 * rates)
        false_gap = rate_gap(false_positives[:, positive], negatives[:, positive], 2 * rates)
        if true_gap is not None and false_gap is not None:
            gaps["equalized_odds"].append(combined(fmean, [true_gap, false_gap]))
            gaps["equalized_odds_max"] += [true_gap, false_gap]
    largest = {name: combined(max, by_class) for name, by_class in gaps.items()}
    return {"worst_group_accuracy": lowest_rate(counts.correct, counts.cases, groupings), **largest}
