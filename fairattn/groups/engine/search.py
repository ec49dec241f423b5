"""The engine's options: strengths of the corrections, each with its threshold, that meet the goal and its budget."""

from dataclasses import dataclass, replace

import numpy as np

from fairattn.groups.engine import thresholds
from fairattn.groups.engine.corrections import FIRST_TUNED, TOGETHER, Corrections
from fairattn.groups.engine.directions import Directions
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.objectives import attained
from fairattn.groups.weights import GroupRates

# Of the correction, tried where all of it is over the budget. A sure model changes its answers only near the end.
SHARES = (1, 0.98, 0.96, 0.93, 0.9, 0.85, 0.8, 0.7, 0.6, 0.4, 0.2, 0)
STEPS_BACK = 50  # from the balanced threshold to the most accurate one
GAP_STRENGTHS = np.linspace(-1, 3, 41)
MOSTLY = 0.5  # of a shortcut, once it is taken out
LEAST_GAIN = 0.01  # in the objective; where the budget leaves less, the model is not worth changing


@dataclass(frozen=True, eq=False)
class Option:
    strengths: np.ndarray  # of the factors, and then of each shortcut
    offsets: np.ndarray
    logits: np.ndarray  # with both
    is_held: bool = False  # by the budget


class Search:
    """Every class occurs in `labels`. Under the `weights`, each has its share of the data."""

    def __init__(
        self,
        logits: np.ndarray,
        inputs: np.ndarray,
        labels: np.ndarray,
        directions: Directions,
        goal: Goal,
        least_accuracy: float,
        weights: np.ndarray,
    ) -> None:
        self.shortcuts, self._weights = directions.shortcuts, weights
        self._plain, self._labels, self._goal, self._least_accuracy = logits, labels, goal, least_accuracy
        self.corrections = Corrections(logits, inputs, labels, directions, goal)
        shortcuts = [
            shortcut
            for shortcut in directions.shortcuts
            if shortcut.source == "errors" or shortcut in self.corrections.taken_out
        ]
        partitions = [*(shortcut.groups for shortcut in shortcuts), *directions.mentions]
        self._partitions = partitions or [labels]
        is_mostly_out = self.corrections.strengths[TOGETHER] > MOSTLY and not self.corrections.is_named
        if is_mostly_out or self.corrections.is_held_by_doubt:
            # The clusters may be close to the task itself. A threshold for their few odd rows would cost all others.
            partitions = [
                *(shortcut.groups for shortcut in shortcuts if shortcut.source == "errors"),
                *directions.mentions,
            ]
        self._rates = [GroupRates(groups, labels) for groups in partitions] * (goal.objective == "worst-group")
        self._must_gain = goal.asks_only_for_a_gain and directions.insertions is None  # blindness is its own gain

    def options(self) -> list[Option]:
        """Those within the budget, best first."""
        strengths = self.corrections.strengths
        if self._goal.objective != "worst-group":
            strengths = self._closing_gaps(strengths)
        whole = self._option(strengths)
        if whole and not whole.is_held:
            return [whole]
        # The shortcuts alone may make better use of a budget than with the factors.
        starts = [strengths, *[np.r_[0, strengths[1:]]] * bool(strengths[0] and strengths[1:].any())]
        tried = (self._option(share * start) for start in starts for share in SHARES)
        held = [replace(option, is_held=True) for option in tried if option]
        worth = self._attained(self._plain) + LEAST_GAIN if self._must_gain else -np.inf
        held = [option for option in held if self._attained(option.logits) >= worth]
        return sorted(held, key=lambda option: -self._attained(option.logits))

    def _attained(self, logits: np.ndarray) -> float:
        return attained(logits, self._labels, self._partitions, self._goal)

    def _closing_gaps(self, strengths: np.ndarray) -> np.ndarray:
        """Each shortcut in turn gets the strength that leaves the smallest gap."""

        def value(tried: np.ndarray) -> float:
            option = self._option(tried) if self.corrections.is_named or self.corrections.is_safe(tried) else None
            return self._attained(option.logits) if option else -np.inf

        for place in range(FIRST_TUNED, len(strengths)):
            tried = [np.where(np.arange(len(strengths)) == place, strength, strengths) for strength in GAP_STRENGTHS]
            strengths = max([strengths, *tried], key=value)
        return strengths

    def _option(self, strengths: np.ndarray) -> Option | None:
        """Sets the threshold. A balanced one gives way to the budget, and any other operating point is a demand."""
        logits, labels, goal = self.corrections.applied(strengths), self._labels, self._goal
        if goal.rate is not None:
            rows, share = goal.rated_rows(labels), goal.rate if goal.point == "fpr" else 1 - goal.rate
            offsets = thresholds.with_errors_at_most(logits[rows], labels[rows][0], share)
        elif goal.point == "natural":
            offsets = thresholds.calibrated(logits, labels, self._weights)[1]
        else:
            offsets = thresholds.levelled_up(logits, labels, self._rates)

        def is_allowed(offsets: np.ndarray) -> bool:
            return np.average((logits + offsets).argmax(1) == labels, weights=self._weights) >= self._least_accuracy

        if is_allowed(offsets):
            return Option(strengths, offsets, logits + offsets)
        if goal.point != "balanced":
            return None
        way_back = np.linspace(offsets, thresholds.calibrated(logits, labels, self._weights)[1], STEPS_BACK + 1)
        return next((Option(strengths, each, logits + each, True) for each in way_back if is_allowed(each)), None)
