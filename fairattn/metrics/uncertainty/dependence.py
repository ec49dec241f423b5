"""What rows are worth to an interval when several come from one person or thing, a *unit*.

A mean over units of m rows varies 1 + (m - 1) r times as much as one over independent rows, where r is the correlation
within a unit (Kish's design effect). Intervals use counts that are smaller by that factor (Korn and Graubard, 1998).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

_PRIOR_UNITS = 2  # whose rows are taken to be all alike, so that a few units cannot pass for independent by luck
_STEP = 2.0**-24  # counts times a multiple of this add up exactly, so every rate keeps its value


@dataclass(frozen=True, eq=False)
class Dependence:
    units: np.ndarray | None = None  # a code for each row; None where each row is a unit
    labels: np.ndarray | None = None
    correlation: float = 0.0

    @classmethod
    def of(
        cls,
        units: np.ndarray | None,
        labels: np.ndarray,
        groupings: Iterable[np.ndarray],
        predictions: Iterable[np.ndarray],
        scores: Iterable[np.ndarray] = (),
    ) -> "Dependence":
        """The correlation is the highest of any outcome that a figure is made of."""
        if units is None or np.bincount(units := pd.factorize(units)[0]).max(initial=0) < 2:
            return cls()
        runs, usual = list(predictions), np.bincount(labels).argmax()
        within_class = [run == labels for run in runs] + [pd.Series(s).rank().fillna(0).to_numpy() for s in scores]
        within_class += [1 * (run == labels) - (runs[0] == labels) for run in runs[1:]]
        correlations = []
        for groups in groupings:
            cells = pd.factorize((groups + 1) * (labels.max() + 1) + labels)[0]
            correlations += [_correlation(units, values, cells) for values in within_class]
            correlations += [_correlation(units, run == usual, groups + 1) for run in runs]
        return cls(units, labels, max((value for value in correlations if value is not None), default=1.0))

    def worth(self, groups: np.ndarray, count: int) -> np.ndarray:
        """For each group, how much of an independent row one of its rows is: in the class where that is least."""
        if self.units is None or self.labels is None:
            return np.ones(count)
        known, crowding = groups >= 0, np.ones(count)
        groups, labels, units = (part[known].astype(np.int64) for part in (groups, self.labels, self.units))
        for strata in (groups, groups * (labels.max(initial=0) + 1) + labels):
            shared = pd.factorize(strata * len(self.units) + units)[0]
            sizes = np.bincount(shared)[shared]  # of each row's unit, within its stratum
            np.maximum.at(crowding, groups, np.bincount(strata, sizes)[strata] / np.bincount(strata)[strata])
        return np.ceil(1 / (1 + self.correlation * (crowding - 1)) / _STEP) * _STEP

    @property
    def overall_worth(self) -> float:
        return 1.0 if self.units is None else float(self.worth(np.zeros_like(self.units), 1)[0])


def worth_of_a_row(
    units: np.ndarray | None, labels: np.ndarray, predictions: Iterable[np.ndarray], scores: Iterable[np.ndarray] = ()
) -> float:
    """For a figure of all rows, whatever their groups."""
    return Dependence.of(units, labels, [np.zeros_like(labels)], predictions, scores).overall_worth


def _correlation(units: np.ndarray, values: np.ndarray, strata: np.ndarray) -> float | None:
    """Between two rows of a unit, once each stratum's mean is taken out. None for values that do not vary."""
    residuals = values - (np.bincount(strata, values) / np.maximum(np.bincount(strata), 1))[strata]
    sizes, sums, squares = (np.bincount(units, part) for part in (None, residuals, residuals**2))
    if squares.sum() < 1e-9:
        return None
    products, most = (sums**2 - squares).sum(), (sizes - 1) @ squares
    prior = _PRIOR_UNITS * ((sizes - 1) * sizes) @ (sizes - 1) / (sizes - 1).sum() * squares.sum() / len(units)
    return float(np.clip((products + prior) / (most + prior), 0, 1))
