"""Thresholds, as an offset for each class's logit, and the scale at which logits are calibrated.

All read held-out rows, among which every class occurs. A stray class is a small one, such as "unsure" or a typing
error, that a model finds only at the others' cost. Balancing it would make every other class err as often as it does,
so it is left out, and gets its threshold last.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logsumexp

from fairattn.groups.selection import WORST_SHARE, worst_and_mean
from fairattn.groups.weights import GroupRates, equal_weights, trust

SMOOTHING = 0.1  # of the spread within a class: rows so near a threshold count for both sides
MARGIN = 0.5  # standard errors by which a rate is kept on its safe side
SCALES = (0.02, 50.0)
LEVELLING_STEPS = 5
_STEPS, _PRECISION = 100, 2e-3
_PULL = 0.3  # about how much accuracy one spread of offset moves
SMALL_SHARE = 0.04  # of the rows
MOST_TAKEN = 0.01  # the share of the other rows that a small class may take from them
CHANCE_LEAD = 0.3  # of the share of its own rows that a class is given, over the share of the others
LEAST_ODDS = 5  # by which its threshold must find a larger share of its own rows than of the others


def spread(logits: np.ndarray, labels: np.ndarray) -> float:
    """The deviation, within a class, of the difference between two classes' logits."""
    within = logits - class_means(logits, labels)[labels]
    return float(np.sqrt(2 * np.average(within.var(1, ddof=1), weights=equal_weights(labels)))) or 1.0


def class_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sums = np.zeros((labels.max() + 1, values.shape[1]))
    np.add.at(sums, labels, values)
    return sums / np.bincount(labels).clip(1)[:, None]


def soft_wins(logits: np.ndarray, classes: np.ndarray, unit: float) -> np.ndarray:
    """For each row, from 0 to 1, whether its entry of `classes` is predicted."""
    rows, others = np.arange(len(logits)), logits.copy(order="F")
    others[rows, classes] = -np.inf
    return expit((logits[rows, classes] - others.max(1)) / (SMOOTHING * unit))


def _settled(excess: Callable[[np.ndarray], np.ndarray], offsets: np.ndarray, unit: float) -> np.ndarray:
    """The offsets at which no class has an excess. Steps halve where they overshoot, so only its sign matters."""
    steps, before = np.full(len(offsets), unit / 4), np.zeros(len(offsets))
    for _ in range(_STEPS):
        signs = np.sign(excess(offsets))
        steps *= np.select([signs * before > 0, signs * before < 0], [1.2, 0.5], 1)
        if (steps * abs(signs)).max() < _PRECISION * unit:
            break
        offsets, before = offsets - steps * signs, signs
    return offsets


def balanced(logits: np.ndarray, labels: np.ndarray, partitions: Sequence[GroupRates] = ()) -> np.ndarray:
    """Classes are right equally often. With `partitions`, a class is judged mostly by its worst group."""
    unit, sizes = spread(logits, labels), np.bincount(labels)
    start, trusted = -class_means(logits, labels).mean(0), trust(sizes)

    def excess(offsets: np.ndarray) -> np.ndarray:
        hits = soft_wins(logits + offsets, labels, unit)
        rates = np.bincount(labels, hits) / sizes
        if partitions:
            worst = np.mean([partition.worst_by_class(hits) for partition in partitions], axis=0)
            rates = WORST_SHARE * worst + (1 - WORST_SHARE) * rates
        moved = offsets - start  # a class of few rows says little about its own threshold
        return trusted * (rates - rates.mean()) + (1 - trusted) * _PULL * (moved - moved.mean()) / unit

    return _settled(excess, start, unit)


def levelled_up(logits: np.ndarray, labels: np.ndarray, partitions: Sequence[GroupRates] = ()) -> np.ndarray:
    """`balanced`, as far as it helps the worst group.

    Of many classes, an easy one would be made to err as often as the hardest, though that gains nothing by it.
    """
    even = balanced(logits, labels, partitions)
    if logits.shape[1] == 2:
        return even
    unit, (scale, natural) = spread(logits, labels), calibrated(logits, labels)

    def score(offsets: np.ndarray) -> float:
        hits = soft_wins(logits + offsets, labels, unit)
        return sum(worst_and_mean(partition(hits)) for partition in partitions or [GroupRates(labels, labels)])

    with_equal_priors = natural - np.log(np.bincount(labels)) / scale
    return max(np.linspace(with_equal_priors, even, LEVELLING_STEPS + 1), key=score)


def balanced_hits(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return soft_wins(logits + balanced(logits, labels), labels, spread(logits, labels))


def accuracy_when_balanced(logits: np.ndarray, labels: np.ndarray) -> float:
    """Of the mean class that occurs. It shows what a model knows, however far to one side its threshold stands."""
    present, codes = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        return 0.0
    logits = logits[:, present].astype(float)
    return float(np.average((logits + balanced(logits, codes)).argmax(1) == codes, weights=equal_weights(codes)))


def predicting(logits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each class is predicted for so many rows: exactly with two classes and no ties, and nearly with more."""
    if len(counts) > 2:
        unit = float(logits.std(1).mean()) or 1.0

        def excess(offsets: np.ndarray) -> np.ndarray:
            return np.bincount((logits + offsets).argmax(1), minlength=len(counts)) - counts

        return _settled(excess, np.zeros(len(counts)), unit)
    leads = np.sort(logits[:, 1] - logits[:, 0])
    leads = np.r_[leads[0] - 1, leads, leads[-1] + 1]
    return np.array([0.5, -0.5]) * leads[counts[0] : counts[0] + 2].mean()


def with_errors_at_most(logits: np.ndarray, label: int, share: float) -> np.ndarray:
    """For two classes, from the logits of rows that all have `label`. The share should also hold on new rows."""
    rows, leads = len(logits), np.sort(logits[:, label] - logits[:, 1 - label])
    errors = max(0, round(rows * share - MARGIN * np.sqrt(rows * share * (1 - share)) - 0.5))
    below = leads[leads < leads[errors]]  # rows that tie all go to the safe side
    threshold = (leads[errors] + (below[-1] if len(below) else leads[0] - 0.01)) / 2
    return np.where(np.arange(2) == label, -0.5, 0.5) * threshold


def calibrated(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, np.ndarray]:
    """The scale and offsets under which softmax(scale x (logits + offsets)) is likeliest (Platt 1999)."""
    count, unit, centre = logits.shape[1], float(logits.std(0).mean()) or 1.0, logits.mean(0)
    doubt = 1 / (np.bincount(labels)[labels, None] + count)  # so that rows without errors give no infinite scale
    targets = np.where(labels[:, None] == np.arange(count), 1 - doubt, doubt / (count - 1))
    scores, weights = (logits - centre) / unit, np.ones(len(labels)) if weights is None else weights
    shares = weights[:, None] / weights.sum()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = point[0] * scores + point[1:]
        logs -= logsumexp(logs, 1, keepdims=True)
        slope = shares * (np.exp(logs) - targets)
        return -(shares * targets * logs).sum(), np.append((slope * scores).sum(), slope.sum(0))

    bounds = [SCALES, *[(None, None)] * count]
    best = minimize(loss, np.eye(count + 1)[0], jac=True, bounds=bounds, method="L-BFGS-B").x
    return best[0] / unit, best[1:] * unit / best[0] - centre


def are_small(shares: np.ndarray, under: float = SMALL_SHARE) -> np.ndarray:
    """Under that share, and under half of an even one. Of two classes, each is the task."""
    return (shares < min(under, 0.5 / len(shares))) & (len(shares) > 2)


def stray_classes(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray, is_named: np.ndarray) -> np.ndarray:
    """`shares` are the classes' of the data. Two classes always stay, and so does one that the user has named."""
    if not (is_minor := are_small(shares, under=1)).any():
        return np.arange(0)
    predictions = (logits + levelled_up(logits, labels)).argmax(1)
    sizes, is_right = np.bincount(labels), predictions == labels
    recall = np.bincount(labels, is_right) / sizes
    taken = np.bincount(predictions, ~is_right, len(sizes)) / (len(labels) - sizes)
    is_stray = ((are_small(shares) & (taken > MOST_TAKEN)) | (is_minor & (recall - taken < CHANCE_LEAD))) & ~is_named
    hardest_first = np.argsort(recall - taken, kind="stable")
    return np.sort(hardest_first[is_stray[hardest_first]][: len(sizes) - 2])


def stray_offsets(
    logits: np.ndarray, labels: np.ndarray, strays: np.ndarray, weights: np.ndarray, reach: str
) -> np.ndarray:
    """For calibrated logits: an offset for each stray class, and 0 for the others.

    At the `reach` "natural", its mean probability is its share. "cheap" gives it the rows that are clearly its own as
    well, and takes at most MOST_TAKEN of the others. With "none" it gets none of these rows.
    """
    offsets, others = np.zeros(logits.shape[1]), np.delete(logits, strays, 1)
    for stray in strays:
        is_member, leads = labels == stray, logits[:, stray] - others.max(1)
        natural = _offset_for_share(
            logits[:, stray] - logsumexp(others, 1), np.average(is_member, weights=weights), weights
        )
        if reach == "natural":
            offsets[stray] = natural
        elif reach == "cheap":
            offsets[stray] = -_cheap_threshold(leads[is_member], leads[~is_member], -natural)
        else:
            offsets[stray] = min(natural, -leads.max() - 0.01)
    return offsets


def _offset_for_share(log_odds: np.ndarray, share: float, weights: np.ndarray) -> float:
    bound = np.abs(log_odds).max() + 50
    return brentq(lambda offset: np.average(expit(log_odds + offset), weights=weights) - share, -bound, bound)


def _cheap_threshold(members: np.ndarray, others: np.ndarray, natural: float) -> float:
    """Of the leads of a class over the rest, on its own rows and on the others."""
    lowest = np.diff(-with_errors_at_most(np.c_[np.zeros(len(others)), others], 0, MOST_TAKEN)).item()
    tried = np.array([max(natural, lowest), *((members[members > lowest] + lowest) / 2), lowest])
    recall, taken = (1 - np.sort(leads).searchsorted(tried, "right") / len(leads) for leads in (members, others))
    return float(tried[np.argmax(recall - LEAST_ODDS * taken)])
