"""What to take out of a model's logits, and how much of it is safe where nobody has named the groups."""

from collections.abc import Sequence

import numpy as np

from fairattn.groups.engine import evidence as evidence
from fairattn.groups.engine.directions import Directions, Shortcut, explained_by, no_factors
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.thresholds import balanced_hits
from fairattn.groups.linear import Linear, stacked
from fairattn.groups.selection import auc
from fairattn.groups.steering import steer
from fairattn.groups.weights import equal_weights

FACTOR_COUNTS = (1, 2, 4, 8)  # the regressions on so many factors are averaged
FACTOR_STRENGTH, NAMED_FACTOR_STRENGTH = 0.9, 0.5
UNSURE_SHARE = 0.25  # of their best strength, which a biased model's errors get even where they show no shortcut
ERROR_GROWTH, ERROR_SLACK = 1.33, 0.005  # by which all that is not sure may raise the mean class's error
# The main factors of one label's rows are largely the other labels, so there all that is not sure must be nearly free.
LABEL_AUC_COST = 0.001
# Of the mean class's accuracy. If a cluster is the task, every group loses about as much when it is taken out.
DOUBTFUL_COST, HALVINGS = 0.04, 6
# Strengths are those of the main factors, of the shortcuts that are taken out together, and of each shortcut alone.
TOGETHER, FIRST_TUNED = 1, 2


class Corrections:
    """One for the main factors, one for all named or clustered shortcuts together, and one for each shortcut alone.

    Every class occurs in `labels`.
    """

    def __init__(
        self, logits: np.ndarray, inputs: np.ndarray, labels: np.ndarray, directions: Directions, goal: Goal
    ) -> None:
        self._logits, self._inputs, self._labels, self._directions = logits, inputs, labels, directions
        self._watches_auc = goal.is_one_of_several
        is_judged = (labels == goal.positive) | (goal.objective != "equal-opportunity")
        self._weights = equal_weights(labels) * is_judged
        shortcuts, self.is_named = (
            directions.shortcuts,
            any(shortcut.source == "labels" for shortcut in directions.shortcuts),
        )
        joint = [shortcut for shortcut in shortcuts if shortcut.source != "errors"]
        self._shortcut_maps = [self._explained(shortcut.directions, logits) for shortcut in shortcuts]
        self._take_out(joint)
        strength = 1.0 if joint else 0.0
        if joint and not self.is_named:
            # One of several clusterings may be the task itself, so each is also tried without the others.
            choices = [joint, *([shortcut] for shortcut in joint if len(joint) > 1)]
            shares = list(map(self._evidence, choices))
            self._take_out(choices[int(np.argmax(shares))])
            strength = max(shares)
        self._settle(strength)
        self.is_held_by_doubt = False
        if strength and not self.is_named:
            self._hold_back(strength)

    def _take_out(self, shortcuts: Sequence[Shortcut]) -> None:
        self.taken_out = shortcuts
        reader = stacked([no_factors(self._inputs.shape[1]), *(shortcut.directions for shortcut in shortcuts)])
        self._together = self._explained(reader, self._logits)

    def _evidence(self, shortcuts: Sequence[Shortcut]) -> float:
        self._take_out(shortcuts)
        self._settle(1.0)
        blind = self.applied(self.strengths)
        self._settle(0.0)
        return evidence.of_clusters(shortcuts, self.applied(self.strengths), blind, self._labels)

    def applied(self, strengths: np.ndarray) -> np.ndarray:
        return self._logits - np.tensordot(strengths, self._values, 1)

    def folded(self, strengths: np.ndarray) -> Linear:
        return _sum(self._maps, strengths)

    def is_safe(self, strengths: np.ndarray) -> bool:
        return self._error(strengths) <= self._most_error and self._auc(strengths) >= self._least_auc

    def _settle(self, joint_strength: float) -> None:
        """`strengths` become all that is sure, and as much of the rest as is safe."""
        shortcuts, factors = self._directions.shortcuts, self._directions.factors
        rest = self._logits - joint_strength * self._together(self._inputs)
        fits = [self._explained(Linear(factors.weight[:count], factors.bias[:count]), rest) for count in FACTOR_COUNTS]
        self._maps = [_sum(fits, np.full(len(fits), 1 / len(fits))), self._together, *self._shortcut_maps]
        self._values = np.stack([each(self._inputs) for each in self._maps])
        whole = np.zeros(len(self._maps))
        whole[:FIRST_TUNED] = NAMED_FACTOR_STRENGTH if self.is_named else FACTOR_STRENGTH, joint_strength
        # A cluster gets no strength of its own: where there are several, their groups are too small to tune one on.
        tuned = [
            (place, shortcut) for place, shortcut in enumerate(shortcuts, FIRST_TUNED) if shortcut.source != "clusters"
        ]
        for place, shortcut in tuned * min(len(tuned), 3):
            whole[place] = 0
            whole[place] = steer(self.applied(whole), self._values[place], self._labels, shortcut.groups).strength
        blind = self.applied(whole)
        shares = [
            evidence.of_errors(shortcut, self._logits, blind, self._labels) if shortcut.source == "errors" else 1
            for shortcut in shortcuts
        ]
        sure = whole * [0, 1, *shares]
        unsure = (whole - sure) * [1, 0, *[UNSURE_SHARE] * len(shortcuts)]
        self._most_error = ERROR_GROWTH * self._error(sure) + ERROR_SLACK
        self._least_auc = self._auc(sure) - LABEL_AUC_COST
        self.strengths = next(tried for share in np.linspace(1, 0, 6) if self.is_safe(tried := sure + share * unsure))

    def _hold_back(self, strength: float) -> None:
        """Clusters that may be the task itself get the largest strength whose cost is safe."""
        sureness = evidence.against_being_the_task(self.taken_out, self._logits, self._labels)
        if sureness == 1:
            return
        error, safe = self._error(self.strengths), self._error(0 * self.strengths) + DOUBTFUL_COST
        most_error = safe + sureness * max(0, error - safe)
        self.is_held_by_doubt = error > most_error
        if self.is_held_by_doubt:
            low, high = 0.0, strength
            for _ in range(HALVINGS):
                self._settle(middle := (low + high) / 2)
                low, high = (middle, high) if self._error(self.strengths) <= most_error else (low, middle)
            self._settle(low)
        self._most_error = min(self._most_error, most_error)

    def _explained(self, reader: Linear, logits: np.ndarray) -> Linear:
        return explained_by(reader(self._inputs).astype(float), logits, self._labels, self._weights).after(reader)

    def _auc(self, strengths: np.ndarray) -> float:
        return auc(np.diff(self.applied(strengths))[:, 0], self._labels) if self._watches_auc else 1.0

    def _error(self, strengths: np.ndarray) -> float:
        hits = balanced_hits(self.applied(strengths), self._labels)
        return 1 - float(np.average(hits, weights=equal_weights(self._labels)))


def _sum(maps: Sequence[Linear], weights: np.ndarray) -> Linear:
    return Linear(np.tensordot(weights, [each.weight for each in maps], 1), weights @ [each.bias for each in maps])
