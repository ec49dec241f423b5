"""A 95% interval for the difference between two methods that were tested on the same rows.

Two things vary: which rows were drawn for the test, which `extremes` bounds, and the seed. Their variances add, and
Student's t allows for how few seeds there are.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from fairattn.metrics.figures import Counts, group_figures, worst_of
from fairattn.metrics.intervals import ALPHA, Estimate
from fairattn.metrics.uncertainty import extremes
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.metrics.uncertainty.extremes import SELECTION, TRUE_POSITIVE, Contrasts, Rates

FIGURES = ("accuracy", "worst_group_accuracy", "demographic_parity", "equal_opportunity", "equalized_odds")
ALL_FIGURES = ("accuracy", "worst_class_accuracy", *FIGURES[1:], "equalized_odds_max", "accuracy_gap")
_TAILS = (0.5, ALPHA / 2)  # the first bound holds the bias, and the step to the second the noise
_Z = ndtri(1 - ALPHA / 2)

Difference = Estimate  # of one model's figure minus another's


def paired_differences(
    labels: np.ndarray,
    groups: np.ndarray,
    method: Mapping[int, np.ndarray],
    reference: Mapping[int, np.ndarray],
    classes: int,
    positive: int | None,
    *,
    figures: Sequence[str] = FIGURES,
    units: np.ndarray | None = None,
) -> dict[str, Difference | None]:
    """`method` minus `reference`, each a mean over its seeds. None where a figure is undefined.

    Parameters
    ----------
    labels, groups
        A code for each row. A row without a group has -1. Several rows of `groups` are groupings that are taken one at
        a time, and a figure is then the worst of them.
    method, reference
        Each seed's predicted codes.
    classes, positive
        How many classes there are, and the positive one's code. With None, a gap is the largest over the classes.
    figures
        Any of `ALL_FIGURES`.
    units
        A code for each row, shared by the rows of one person or thing.

    Examples
    --------
    >>> labels, groups = np.tile([0, 1, 0, 1], 50), np.tile([0, 0, 1, 1], 50)
    >>> paired_differences(labels, groups, {0: labels}, {0: groups}, 2, 1)["worst_group_accuracy"].within_noise
    False
    """
    dependence = Dependence.of(units, labels, np.atleast_2d(groups), [*method.values(), *reference.values()])
    worth = [dependence.worth(codes, max(1, int(groups.max()) + 1)) for codes in np.atleast_2d(groups)]
    overall = dependence.overall_worth
    # Rows that agree in everything are interchangeable, so each kind of row is worked on once.
    table = pd.DataFrame(dict(enumerate([labels, *np.atleast_2d(groups), *method.values(), *reference.values()])))
    kinds = table.value_counts(sort=False)
    columns, repeats = kinds.index.to_frame().to_numpy(np.int64).T, kinds.to_numpy()
    first_run = len(columns) - len(method) - len(reference)
    labels, groups, runs = columns[0], columns[1:first_run], list(columns[first_run:])
    sides = _Sides(len(method), len(reference), list(method) == list(reference))
    errors = [(run != labels).astype(np.int64) for run in runs]
    positives, nothing = list(range(classes)) if positive is None else [positive], np.zeros_like(labels)
    compare = partial(_compare, sides, repeats, overall)
    between_groups = [name for name in figures if name in _CONTRASTS]
    gains = compare(between_groups, labels, groups, worth, runs, classes, positives)
    if "accuracy" in figures:
        gains["accuracy"] = _accuracy(sides, repeats * overall, 1 - np.array(errors))
    if "worst_class_accuracy" in figures:  # the worst cell, with every row in one group
        as_one = compare(["worst_group_accuracy"], labels, nothing[None], [np.array([overall])], runs, classes, [0])
        gains["worst_class_accuracy"] = as_one["worst_group_accuracy"]
    if "accuracy_gap" in figures:  # the gap in how often an error is "selected"
        (gains["accuracy_gap"],) = compare(["demographic_parity"], nothing, groups, worth, errors, 2, [1]).values()
    if all(np.array_equal(runs[mine], runs[theirs]) for mine, theirs in sides.pairs()):  # one model, given twice
        return {name: gains[name] and Difference(0.0, 0.0, 0.0) for name in figures}
    return {name: gains[name] for name in figures}


@dataclass(frozen=True)
class _Sides:
    """The runs are the method's seeds, then the reference's."""

    method: int
    reference: int
    same_seeds: bool

    def pairs(self) -> list[tuple[int, int]]:
        mine, theirs = range(self.method), range(self.method, self.method + self.reference)
        return list(zip(mine, theirs, strict=True) if self.same_seeds else product(mine, theirs))

    def difference(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Difference:
        """From each run's figure, and the bounds at _TAILS that allow for the test rows alone."""
        mine, theirs = values[: self.method], values[self.method :]
        samples = [mine - theirs] if self.same_seeds else [mine, theirs]
        by_seed = [(part.var(ddof=1) / len(part), len(part) - 1) for part in samples if len(part) > 1]
        uncertainty = sum(part**2 / freedom for part, freedom in by_seed)

        def margin(bounds: np.ndarray) -> float:
            variance = ((bounds[0] - bounds[1]) / _Z) ** 2 + sum(part for part, _ in by_seed)
            freedom = min(variance**2 / uncertainty, 1e9) if uncertainty > 0 else 1e9  # Welch and Satterthwaite
            return stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(variance)

        value = mine.mean() - theirs.mean()
        low, high = np.clip(lower[0] - margin(lower), -1, value), np.clip(upper[0] + margin(upper), value, 1)
        return Difference(float(value), float(low), float(high))


def _accuracy(sides: _Sides, repeats: np.ndarray, correct: np.ndarray) -> Difference:
    gains = correct[: sides.method].mean(0) - correct[sides.method :].mean(0)
    # One more disagreement each way keeps the interval honest when the rows show few (Bonett and Price).
    rows = repeats.sum() + 2
    centre = gains @ repeats / rows
    margin = np.array([0, _Z * np.sqrt(((gains**2 @ repeats + 2) / rows - centre**2) / rows)])
    return sides.difference(correct @ repeats / repeats.sum(), centre - margin, centre + margin)


_CONTRASTS: dict[str, Callable[..., Contrasts]] = {
    "worst_group_accuracy": lambda rates, at_most, classes: extremes.lowest_cells(rates, at_most),
    "demographic_parity": partial(extremes.widest_gaps, kinds=(SELECTION,)),
    "equal_opportunity": partial(extremes.widest_gaps, kinds=(TRUE_POSITIVE,)),
    "equalized_odds": extremes.widest_odds,
    "equalized_odds_max": extremes.widest_larger_odds,
}


def _compare(
    sides: _Sides,
    repeats: np.ndarray,
    overall_worth: float,
    figures: list[str],
    labels: np.ndarray,
    groups: np.ndarray,
    worth: list[np.ndarray],
    runs: list[np.ndarray],
    classes: int,
    positives: list[int],
) -> dict[str, Difference | None]:
    shape = (max(1, int(groups.max()) + 1), classes)
    counts = [
        [Counts.of(labels, run, codes, shape, repeats).scaled(each) for codes, each in zip(groups, worth, strict=True)]
        for run in runs
    ]
    estimates = [[group_figures(part, positives) for part in parts] for parts in counts]
    compared = [grouping * classes + label for grouping in range(len(groups)) for label in positives]
    rates = [Rates(labels, run, groups, repeats * overall_worth, part) for run, part in zip(runs, counts, strict=True)]

    def lower(name: str, first: int, second: int) -> np.ndarray:
        contrasts = partial(_CONTRASTS[name], classes=compared)
        sure, possible = contrasts(rates[first], False), contrasts(rates[second], True)
        return extremes.lower_bounds(rates[first], sure, rates[second], possible, _TAILS)

    gains: dict[str, Difference | None] = dict.fromkeys(figures)
    for name in figures:
        if values := [worst.value for run in estimates if (worst := worst_of(name, [part[name] for part in run]))]:
            ahead = np.mean([lower(name, mine, theirs) for mine, theirs in sides.pairs()], axis=0)
            behind = np.mean([lower(name, theirs, mine) for mine, theirs in sides.pairs()], axis=0)
            if name == "worst_group_accuracy":  # its contrasts are negated
                ahead, behind = behind, ahead
            gains[name] = sides.difference(np.array(values), ahead, -behind)
    return gains
