"""The fairness figures, from counts by group and class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairattn.metrics.intervals import Estimate, largest, lowest_rate, midpoint, rate_gap, smallest

GROUP_FIGURES = (
    "worst_group_accuracy",
    "demographic_parity",
    "equal_opportunity",
    "equalized_odds",
    "equalized_odds_max",
)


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


@dataclass(frozen=True)
class Findings:
    """Of one grouping. The lists have an entry for each group."""

    figures: dict[str, Estimate | None]
    estimates: dict[str, list[Estimate | None]]
    details: dict[str, list[Any]]


def worst_of(name: str, estimates: list[Estimate | None]) -> Estimate | None:
    """Of one figure under several groupings."""
    return (smallest if name.startswith("worst_") or name.endswith("_ratio") else largest)(estimates)


def group_figures(counts: Counts, positives: list[int], groupings: int = 1) -> dict[str, Estimate | None]:
    """Each gap takes every class of `positives` against the rest, and is the largest over them."""
    sizes, negatives, false_positives = counts.sizes, counts.negatives, counts.false_positives
    rates = groupings * len(sizes) * len(positives)
    parity, opportunity = [], []
    odds: list[Estimate | None] = []
    odds_max = []
    for positive in positives:
        parity.append(rate_gap(counts.predicted[:, positive], sizes, rates))
        opportunity.append(rate_gap(counts.correct[:, positive], counts.cases[:, positive], rates))
        true_gap = rate_gap(counts.correct[:, positive], counts.cases[:, positive], 2 * rates)
        false_gap = rate_gap(false_positives[:, positive], negatives[:, positive], 2 * rates)
        if true_gap is not None and false_gap is not None:
            odds.append(midpoint(true_gap, false_gap))
            odds_max.append(largest([true_gap, false_gap]))
    worst = lowest_rate(counts.correct, counts.cases, groupings)
    return dict(zip(GROUP_FIGURES, (worst, *map(largest, (parity, opportunity, odds, odds_max))), strict=True))


def class_gaps(counts: Counts, groupings: int = 1) -> list[Estimate | None]:
    """Each class's gap in the true-positive rate, with intervals that hold all at once."""
    rates = groupings * int((counts.cases > 0).sum())
    return [rate_gap(hits, cases, rates) for hits, cases in zip(counts.correct.T, counts.cases.T, strict=True)]


def root_mean_square(estimates: list[Estimate | None]) -> Estimate | None:
    """Of those that are defined. None of their values is negative, so the bounds carry over."""
    defined = [(estimate.value, *estimate.interval) for estimate in estimates if estimate is not None]
    return Estimate(*np.sqrt(np.square(defined).mean(0)).tolist()) if defined else None
