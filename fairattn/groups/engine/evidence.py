"""The evidence, from 0 to 1, that an inferred direction is a shortcut, and not the hard rows or the task itself.

Each test has the value at which a shortcut fails it, and that at which it passes. `blind` logits are without it.
"""

from collections.abc import Sequence

import numpy as np

from fairattn.groups.engine.directions import Shortcut
from fairattn.groups.engine.thresholds import balanced_hits, class_means, spread
from fairattn.groups.weights import GroupRates, equal_weights

LEFT_WITHOUT_IT = (0.1, 0.3)  # the mean group's accuracy, as a share of the way from chance to no errors
GAIN_AGAINST_IT = (0.04, 0.1)  # on the rows that break the pattern, less two standard errors
GAIN_FOR_ITS_COST = (0.25, 0.5)  # that gain, over what the mean class loses
SHARE_OF_THE_MODEL = (0.5, 0.62)  # of the classes' squared separation, which goes when the shortcut does
ACCURACY_AGAINST_IT = (0.5, 0.35)  # of the plain model, on the rows that break the pattern
LIKE_THE_TASK = 0.8  # the mean class's accuracy, of a guess from the cluster alone


def of_clusters(
    shortcuts: Sequence[Shortcut], without_factors: np.ndarray, blind: np.ndarray, labels: np.ndarray
) -> float:
    """Whether taking them out helps the rows that break some pattern, beyond what the main factors do."""
    hits = balanced_hits(blind, labels)
    gains = hits - balanced_hits(without_factors, labels)
    cost = max(1e-9, -np.average(gains, weights=equal_weights(labels)))

    def tested(shortcut: Shortcut) -> float:
        rare = gains[_is_against(shortcut, labels)]
        gain = rare.mean() - 2 * np.sqrt((rare.var() + 1 / len(rare)) / len(rare)) if len(rare) else 0
        return min(_ramp(gain, GAIN_AGAINST_IT), _ramp(gain / cost, GAIN_FOR_ITS_COST), _left(shortcut, hits, labels))

    return max(map(tested, shortcuts))


def against_being_the_task(shortcuts: Sequence[Shortcut], plain: np.ndarray, labels: np.ndarray) -> float:
    """A cluster that nearly always goes with the class may be most of what shows the class, as sex is for lipstick.

    The data speak against that only where the plain model misses most rows against the pattern in every class,
    though `of_clusters` found that other features tell their class.
    """
    suspects = [shortcut for shortcut in shortcuts if _link(shortcut, labels) >= LIKE_THE_TASK]
    if not suspects:
        return 1.0
    hits = balanced_hits(plain, labels)

    def tested(shortcut: Shortcut) -> float:
        is_against = _is_against(shortcut, labels)
        by_class = class_means(hits[is_against, None], labels[is_against]) if is_against.any() else np.ones(1)
        return _ramp(by_class.max(), ACCURACY_AGAINST_IT)

    return max(map(tested, suspects))


def _link(shortcut: Shortcut, labels: np.ndarray) -> float:
    shares = class_means(np.eye(shortcut.groups.max() + 1)[shortcut.groups], labels)
    return shares.max(0).sum() / len(shares)


def _is_against(shortcut: Shortcut, labels: np.ndarray) -> np.ndarray:
    """Whether a row's cluster has less than an even share of its class."""
    _, cells, sizes = np.unique(shortcut.groups * len(labels) + labels, return_inverse=True, return_counts=True)
    return sizes[cells] * (shortcut.groups.max() + 1) < np.bincount(labels)[labels]


def of_errors(shortcut: Shortcut, plain: np.ndarray, blind: np.ndarray, labels: np.ndarray) -> float:
    """Rows that a biased model misses always gain where it is taken out, so here the shortcut must also dominate."""
    share = 1 - (_separation(blind, labels) / (_separation(plain, labels) or 1)) ** 2
    against = GroupRates(shortcut.groups, labels).worst_by_class(balanced_hits(plain, labels)).mean()
    left = _left(shortcut, balanced_hits(blind, labels), labels)
    return min(_ramp(share, SHARE_OF_THE_MODEL), _ramp(against, ACCURACY_AGAINST_IT), left)


def _left(shortcut: Shortcut, hits: np.ndarray, labels: np.ndarray) -> float:
    chance = 1 / (labels.max() + 1)
    return _ramp((GroupRates(shortcut.groups, labels)(hits).mean() - chance) / (1 - chance), LEFT_WITHOUT_IT)


def _separation(logits: np.ndarray, labels: np.ndarray) -> float:
    means = class_means(logits, labels)
    means -= means.mean(0)
    return max(0.0, np.trace(means) - means.sum() / len(means)) / spread(logits, labels)


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1))
