"""A 95% interval for the difference between two methods that were tested on the same rows.

Two things vary: which rows were drawn for the test, which `extremes` bounds, and the seed. Their variances add, and
Student's t allows for how few seeds there are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from fairattn.metrics.figures import WORST_CLASS, WORST_GROUP
from fairattn.metrics.intervals import ALPHA, Estimate
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.metrics.uncertainty.extremes import Kinds, Rates, lower_bounds

FIGURES = ("accuracy", WORST_GROUP, "demographic_parity", "equal_opportunity", "equalized_odds")
ALL_FIGURES = ("accuracy", WORST_CLASS, *FIGURES[1:], "equalized_odds_max", "accuracy_gap")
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
    groups, predictions = np.atleast_2d(groups), [*method.values(), *reference.values()]
    dependence = Dependence.of(units, labels, groups, predictions)
    # Rows that agree in everything are interchangeable, so each kind of row is worked on once.
    kinds = pd.DataFrame(dict(enumerate([labels, *groups, *predictions]))).value_counts(sort=False)
    columns = kinds.index.to_frame().to_numpy(np.int64).T
    worth = np.array([dependence.worth(codes, max(1, int(groups.max()) + 1)) for codes in groups])
    rows = Kinds(columns[0], columns[1 : 1 + len(groups)], kinds.to_numpy(), worth, dependence.overall_worth, classes)
    runs = _Runs(rows, columns[1 + len(groups) :], positive, len(method), list(method) == list(reference))
    differences = {name: runs.difference(name) for name in figures}
    if all(np.array_equal(predictions[mine], predictions[theirs]) for mine, theirs in runs.pairs):  # one model, twice
        return {name: each and Difference(0.0, 0.0, 0.0) for name, each in differences.items()}
    return differences


@dataclass(frozen=True, eq=False)
class _Runs:
    rows: Kinds
    predictions: np.ndarray  # of the method's seeds, then the reference's
    positive: int | None
    seeds: int  # the method's
    same_seeds: bool

    @property
    def pairs(self) -> list[tuple[int, int]]:
        mine, theirs = range(self.seeds), range(self.seeds, len(self.predictions))
        return list(zip(mine, theirs, strict=True) if self.same_seeds else product(mine, theirs))

    @cached_property
    def _rates(self) -> list[Rates]:
        return [Rates(self.rows, run, self.positive) for run in self.predictions]

    def difference(self, name: str) -> Difference | None:
        rows, nothing = self.rows, np.zeros_like(self.rows.labels)
        if name == "accuracy":
            return self._accuracy()
        if name == WORST_CLASS:  # the worst cell, with every row in one group
            as_one = replace(rows, groups=nothing[None], worth=np.array([[rows.overall_worth]]))
            return replace(self, rows=as_one).difference(WORST_GROUP)
        if name == "accuracy_gap":  # the gap in how often an error is "selected"
            errors, as_one = 1 * (self.predictions != rows.labels), replace(rows, labels=nothing, class_count=2)
            return replace(self, rows=as_one, predictions=errors, positive=1).difference("demographic_parity")
        if not (values := [figure.value for rates in self._rates if (figure := rates.figure(name))]):
            return None
        pairs = [(self._rates[mine], self._rates[theirs]) for mine, theirs in self.pairs]
        ahead = np.mean([lower_bounds(name, mine, theirs, _TAILS) for mine, theirs in pairs], axis=0)
        behind = np.mean([lower_bounds(name, theirs, mine, _TAILS) for mine, theirs in pairs], axis=0)
        if name == WORST_GROUP:  # its contrasts are negated
            ahead, behind = behind, ahead
        return self._over_seeds(np.array(values), ahead, -behind)

    def _accuracy(self) -> Difference:
        repeats, correct = self.rows.repeats * self.rows.overall_worth, 1 * (self.predictions == self.rows.labels)
        gains = correct[: self.seeds].mean(0) - correct[self.seeds :].mean(0)
        # One more disagreement each way keeps the interval honest when the rows show few (Bonett and Price).
        rows = repeats.sum() + 2
        centre = gains @ repeats / rows
        margin = np.array([0, _Z * np.sqrt(((gains**2 @ repeats + 2) / rows - centre**2) / rows)])
        return self._over_seeds(correct @ repeats / repeats.sum(), centre - margin, centre + margin)

    def _over_seeds(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Difference:
        """From each run's figure, and the bounds at _TAILS that allow for the test rows alone."""
        mine, theirs = values[: self.seeds], values[self.seeds :]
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
