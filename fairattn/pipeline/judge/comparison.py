"""How the groups fare under the candidate and under its two opponents, on the test rows.

A moved threshold alone lifts the worst group of a model for rare positives. So the candidate has two opponents: the
plain model at the candidate's threshold ("matched"), and the plain model as it stands.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairattn.groups.engine.goal import OBJECTIVES, Goal
from fairattn.metrics.figures import Counts, group_figures
from fairattn.metrics.intervals import ALPHA
from fairattn.metrics.margin import is_within_margin
from fairattn.metrics.uncertainty.paired import Difference, paired_differences
from fairattn.metrics.uncertainty.small_cells import too_small

WORTH_KNOWING = 0.02  # a smaller gain is not worth collecting rows for
WORST_GROUP, WORST_CLASS = "worst_group_accuracy", "worst_class_accuracy"
OPPONENTS = ("matched", "plain")
_POWER = 1.96 + 0.84  # standard errors at which a 95% interval shows a gain four times in five


@dataclass(frozen=True, eq=False)
class TestRows:
    """All are codes, and a row without a group has -1."""

    __test__ = False  # for pytest

    labels: np.ndarray
    groups: np.ndarray
    class_count: int
    positive: int | None
    units: np.ndarray | None = None
    group_names: Sequence[str] = ()
    class_names: Sequence[str] = ()

    def class_name(self, code: int) -> str:
        return self.class_names[code] if self.class_names else str(code)

    def select(self, kept: np.ndarray) -> Self:
        units = None if self.units is None else self.units[kept]
        return replace(self, labels=self.labels[kept], groups=self.groups[kept], units=units)

    def figure(self, name: str, predictions: np.ndarray) -> float | None:
        groups = np.zeros_like(self.groups) if name == WORST_CLASS else self.groups
        counts = Counts.of(self.labels, predictions, groups, (max(1, groups.max() + 1), self.class_count))
        positives = list(range(self.class_count)) if self.positive is None else [self.positive]
        estimate = group_figures(counts, positives)[WORST_GROUP if name == WORST_CLASS else name]
        return None if estimate is None else estimate.value

    def gain(self, name: str, predictions: np.ndarray, opponent: np.ndarray) -> Difference:
        """Above 0 where `predictions` are better, which for a gap is lower."""
        sides = ({0: predictions}, {0: opponent})
        sides = sides if name.endswith("accuracy") else sides[::-1]
        differences = paired_differences(
            self.labels, self.groups, *sides, self.class_count, self.positive, figures=[name], units=self.units
        )
        difference = differences[name]
        assert difference is not None
        return difference

    def obstacle(self, name: str) -> str | None:
        """Why the rows cannot show this figure."""
        if len(np.unique(self.groups[self.groups >= 0])) < 2:
            return "are all of one group" if (self.groups >= 0).any() else "have no groups"
        return "have no two groups with rows of the same classes" if self.figure(name, self.labels) is None else None

    def fewest_units(self, by_class: bool) -> int:
        """Of any group, or of any group's rows of one class."""
        units = np.arange(len(self.labels)) if self.units is None else self.units
        rows = pd.DataFrame({"group": self.groups, "label": self.labels * by_class, "unit": units})[self.groups >= 0]
        return int(rows.groupby(["group", "label"]).unit.nunique().min())


@dataclass(frozen=True)
class GroupComparison:
    """All that a verdict needs to know of the groups. It may be counted on every row, or estimated from a few."""

    figure: str
    levels: Mapping[str, float]  # of that figure, by role
    gains: Mapping[str, Difference]  # by opponent; above 0 where the candidate is better
    worst_group_gain: Difference | None = None  # against the plain model as it stands
    too_small: Sequence[str] = ()  # the cells that are left out
    obstacle: str | None = None  # why there is no verdict; it follows "The test rows"
    rows_to_settle: int | None = None
    to_settle: str = ""  # what to do where the verdict is open
    audits: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by role, the figures that are estimated

    @classmethod
    def withheld(cls, obstacle: str, to_settle: str = "") -> Self:
        return cls(WORST_CLASS, {}, {}, obstacle=obstacle, to_settle=to_settle)


def compare_groups(rows: TestRows, predictions: Mapping[str, np.ndarray], goal: Goal) -> GroupComparison:
    figure, candidate = OBJECTIVES[goal.objective], predictions["candidate"]
    if obstacle := rows.obstacle(figure):
        return GroupComparison.withheld(obstacle)
    by_class, with_groups = figure != "demographic_parity", int((rows.groups >= 0).sum())
    rows, small = _without_small_cells(rows, predictions, by_class)
    gains = {name: rows.gain(figure, candidate, predictions[name]) for name in OPPONENTS}
    for name in OPPONENTS:
        if gains[name].low == gains[name].high:
            gains[name] = alike_bound(rows.fewest_units(by_class), figure)
    needed = _rows_to_settle(gains, with_groups)
    return GroupComparison(
        figure,
        _levels(rows, figure, predictions),
        gains,
        rows.gain(WORST_GROUP, candidate, predictions["plain"]),
        small,
        rows_to_settle=needed,
        to_settle=f"About {needed:,} test rows with groups would settle it, and there are {with_groups:,}.",
    )


def on_the_worst_class(
    withheld: GroupComparison, rows: TestRows, predictions: Mapping[str, np.ndarray]
) -> GroupComparison:
    """What can be compared without groups. It is no measure of fairness."""
    gains = {name: rows.gain(WORST_CLASS, predictions["candidate"], predictions[name]) for name in OPPONENTS}
    levels = _levels(rows, WORST_CLASS, predictions)
    return replace(withheld, figure=WORST_CLASS, levels=levels, gains=gains, worst_group_gain=None, too_small=())


def alike_bound(units: int, figure: str) -> Difference:
    """For two models that answer alike on a cell of so many units. They may still differ on others like them."""
    share = 1 - (ALPHA / 2) ** (1 / units)  # Clopper and Pearson's bound where none is seen
    bound = share if figure == WORST_GROUP else min(1.0, 2 * share)  # a gap is between two cells
    return Difference(0.0, -bound, bound)


def _levels(rows: TestRows, figure: str, predictions: Mapping[str, np.ndarray]) -> dict[str, float]:
    return {role: rows.figure(figure, predictions[role]) or 0.0 for role in ("candidate", *OPPONENTS)}


def _without_small_cells(
    rows: TestRows, predictions: Mapping[str, np.ndarray], by_class: bool
) -> tuple[TestRows, list[str]]:
    labels = rows.labels if by_class else np.zeros_like(rows.labels)
    correct = {name: answers == rows.labels for name, answers in predictions.items()}
    cells = too_small(rows.groups, labels, rows.units, correct["candidate"], [correct[name] for name in OPPONENTS])
    left_out = np.isin(
        rows.groups * rows.class_count + labels, [group * rows.class_count + label for group, label in cells]
    )
    groups = rows.group_names or range(rows.groups.max() + 1)
    names = [
        f"{groups[group]}{f' in class {rows.class_name(label)}' * by_class}: {n}" for (group, label), n in cells.items()
    ]
    return replace(rows, groups=np.where(left_out, -1, rows.groups)), names


def _rows_to_settle(gains: Mapping[str, Difference], rows: int) -> int:
    """An interval narrows with the root of the rows."""
    matched = gains["matched"]
    is_settled = matched.low > 0 or is_within_margin(matched)
    gain = gains["plain" if is_settled else "matched"]
    error = (gain.high - gain.low) / (2 * 1.96)
    return rounded_up(rows * max(1.5, (_POWER * error / max(abs(gain.value), WORTH_KNOWING)) ** 2))


def rounded_up(rows: float) -> int:
    """To two digits, and at least to tens."""
    unit = 10 ** max(1, int(math.log10(rows)) - 1)
    return unit * math.ceil(rows / unit)
