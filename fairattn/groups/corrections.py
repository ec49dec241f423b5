"""What to take out of a model's logits, and how much of it is safe where nobody has named the groups."""

import numpy as np

from fairattn.groups import thresholds
from fairattn.groups.directions import Cue, Directions, explained_by, no_factors
from fairattn.groups.goal import Goal
from fairattn.groups.linear import Linear, stacked
from fairattn.groups.steering import steer
from fairattn.groups.weights import GroupRates, equal_weights

FACTOR_COUNTS = (1, 2, 4, 8)  # the regressions on so many factors are averaged
FACTOR_STRENGTH, NAMED_FACTOR_STRENGTH = 0.9, 0.5
UNSURE_SHARE = 0.25  # of its best strength, which a shortcut gets even where it is not shown to be real
JOINT, JOINT_STRENGTH, CLUSTER_SHARE = ("clusters", "labels"), 1, 0.25
ERROR_GROWTH, ERROR_SLACK = 1.33, 0.005  # by which all that is not sure may raise the mean class's error
# A shortcut is real as far as it passes three tests. Each has the value at which it fails, and that at which it passes.
SHARE_OF_THE_MODEL = (0.5, 0.62)  # of the classes' squared separation, which goes when the shortcut does
ACCURACY_AGAINST_IT = (0.5, 0.35)  # of the plain model, on the rows that break the pattern
ACCURACY_WITHOUT_IT = (0.55, 0.65)  # in the mean group; rows that are only hard stay at chance


class Corrections:
    """One for the main factors, one for all clear shortcuts together, and one to steer each shortcut further.

    Every class occurs in `labels`."""

    def __init__(
        self, logits: np.ndarray, inputs: np.ndarray, labels: np.ndarray, directions: Directions, goal: Goal
    ) -> None:
        self._logits, self._labels, self._cues = logits, labels, directions.cues
        weights = equal_weights(labels) * (labels == goal.positive if goal.objective == "equal-opportunity" else 1)

        def on(reader: Linear, target: np.ndarray) -> Linear:
            return explained_by(reader(inputs).astype(float), target, labels, weights).after(reader)

        clear = [cue for cue in self._cues if cue.source in JOINT]
        joint = on(stacked([no_factors(inputs.shape[1]), *(cue.directions for cue in clear)]), logits)
        self._values = joint(inputs)[None]
        blind = self._hits(logits - self._values[0])
        kept = (
            min(
                (
                    1
                    if cue.source == "labels"
                    else _ramp(GroupRates(cue.groups, labels)(blind).mean(), ACCURACY_WITHOUT_IT)
                    for cue in clear
                ),
                default=0,
            )
            * JOINT_STRENGTH
        )
        rest, factors = logits - kept * self._values[0], directions.factors
        fits = [on(Linear(factors.weight[:count], factors.bias[:count]), rest) for count in FACTOR_COUNTS]
        self._maps = [_sum(fits, np.full(len(fits), 1 / len(fits))), joint]
        self._maps += [on(cue.directions, logits) for cue in self._cues]
        self._values = np.stack([each(inputs) for each in self._maps])
        is_named = any(cue.source == "labels" for cue in self._cues)
        self._start = np.array([NAMED_FACTOR_STRENGTH if is_named else FACTOR_STRENGTH, kept, *[0] * len(self._cues)])
        self._whole = self._steered(self._start)
        self._sure = self._whole * [0, 1, *map(self._realness, self._cues)]
        self._most_error = ERROR_GROWTH * self._error(self._sure) + ERROR_SLACK

    def applied(self, strengths: np.ndarray) -> np.ndarray:
        return self._logits - np.tensordot(strengths, self._values, 1)

    def folded(self, strengths: np.ndarray) -> Linear:
        return _sum(self._maps, strengths)

    def strengths(self) -> np.ndarray:
        """All that is sure, and as much of the rest as is safe."""
        unsure = (self._whole - self._sure) * [
            1,
            0,
            *(UNSURE_SHARE if cue.source == "errors" else CLUSTER_SHARE for cue in self._cues),
        ]
        return next(tried for share in np.linspace(1, 0, 6) if self.is_safe(tried := self._sure + share * unsure))

    def is_safe(self, strengths: np.ndarray) -> bool:
        return self._error(strengths) <= self._most_error

    def _steered(self, strengths: np.ndarray) -> np.ndarray:
        """Each shortcut in turn gets the strength that is best for its own groups."""
        strengths = strengths.copy()
        for place, cue in [*enumerate(self._cues, 2)] * min(len(self._cues), 3):
            strengths[place] = 0
            strengths[place] = steer(self.applied(strengths), self._values[place], self._labels, cue.groups).strength
        return strengths

    def _hits(self, logits: np.ndarray) -> np.ndarray:
        offsets, unit = thresholds.balanced(logits, self._labels), thresholds.spread(logits, self._labels)
        return thresholds.soft_wins(logits + offsets, self._labels, unit)

    def _error(self, strengths: np.ndarray) -> float:
        return 1 - float(np.average(self._hits(self.applied(strengths)), weights=equal_weights(self._labels)))

    def _separation(self, logits: np.ndarray) -> float:
        means = thresholds.class_means(logits, self._labels)
        means -= means.mean(0)
        return max(0.0, np.trace(means) - means.sum() / len(means)) / thresholds.spread(logits, self._labels)

    def _realness(self, cue: Cue) -> float:
        if cue.source in JOINT or cue.source == "labels":
            return float(cue.source == "labels")
        rates, blind = GroupRates(cue.groups, self._labels), self.applied(self._whole)
        share = 1 - (self._separation(blind) / (self._separation(self._logits) or 1)) ** 2
        against = rates.worst_by_class(self._hits(self._logits)).mean()
        without = rates(self._hits(blind)).mean()
        tests = ((share, SHARE_OF_THE_MODEL), (against, ACCURACY_AGAINST_IT), (without, ACCURACY_WITHOUT_IT))
        return min(_ramp(*test) for test in tests)


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1))


def _sum(maps: list[Linear], weights: np.ndarray) -> Linear:
    return Linear(np.tensordot(weights, [each.weight for each in maps], 1), weights @ [each.bias for each in maps])
