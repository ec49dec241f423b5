"""Stray classes: small ones, such as "unsure" or a typing error, that a model finds only at the others' cost.

Balancing one would make every other class err as often as it does. So it is left out, and gets its threshold last.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from fairattn.groups.engine import thresholds

SMALL_SHARE = 0.04  # of the rows
MOST_TAKEN = 0.01  # the share of the other rows that a small class may take from them
CHANCE_LEAD = 0.3  # of the share of its own rows that a class is given, over the share of the others
LEAST_ODDS = 5  # by which its threshold must find a larger share of its own rows than of the others


def _are_minor(shares: np.ndarray) -> np.ndarray:
    """Under half of an even share. Of two classes, each is the task."""
    return (shares < 0.5 / len(shares)) & (len(shares) > 2)


def are_small(shares: np.ndarray) -> np.ndarray:
    return _are_minor(shares) & (shares < SMALL_SHARE)


def stray_classes(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray, named: int | None) -> np.ndarray:
    """Every class occurs in `labels`, and has its share of the data. Two always stay, and so does a `named` one."""
    if not _are_minor(shares).any():
        return np.arange(0)
    predictions = (logits + thresholds.levelled_up(logits, labels)).argmax(1)
    sizes, is_right = np.bincount(labels), predictions == labels
    found = np.bincount(labels, is_right) / sizes
    taken = np.bincount(predictions, ~is_right, len(sizes)) / (len(labels) - sizes)
    is_stray = (are_small(shares) & (taken > MOST_TAKEN)) | (_are_minor(shares) & (found - taken < CHANCE_LEAD))
    hardest_first = np.argsort(found - taken, kind="stable")
    return np.sort(hardest_first[is_stray[hardest_first] & (hardest_first != named)][: len(sizes) - 2])


def stray_offsets(
    logits: np.ndarray, labels: np.ndarray, strays: Sequence[int], weights: np.ndarray, reach: str
) -> np.ndarray:
    """For calibrated logits: an offset for each stray class, and 0 for the others.

    At the `reach` "natural", its mean probability is its share. "cheap" gives it the rows that are clearly its own as
    well, and takes at most MOST_TAKEN of the others. With "none" it gets none of these rows.
    """
    offsets, others = np.zeros(logits.shape[1]), np.delete(logits, strays, 1)
    for stray in strays:
        is_own, leads = labels == stray, logits[:, stray] - others.max(1)
        natural = _calibrated(logits[:, stray] - logsumexp(others, 1), np.average(is_own, weights=weights), weights)
        if reach == "natural":
            offsets[stray] = natural
        elif reach == "cheap":
            offsets[stray] = -_cheap_threshold(leads[is_own], leads[~is_own], -natural)
        else:
            offsets[stray] = min(natural, -leads.max() - 0.01)
    return offsets


def _calibrated(log_odds: np.ndarray, share: float, weights: np.ndarray) -> float:
    bound = np.abs(log_odds).max() + 50
    return brentq(lambda offset: np.average(expit(log_odds + offset), weights=weights) - share, -bound, bound)


def _cheap_threshold(own: np.ndarray, others: np.ndarray, natural: float) -> float:
    """Of the leads of a class over the rest, on its own rows and on the others."""
    lowest = np.diff(-thresholds.with_errors_at_most(np.c_[np.zeros(len(others)), others], 0, MOST_TAKEN)).item()
    tried = np.array([max(natural, lowest), *((own[own > lowest] + lowest) / 2), lowest])
    found, taken = (1 - np.sort(leads).searchsorted(tried, "right") / len(leads) for leads in (own, others))
    return float(tried[np.argmax(found - LEAST_ODDS * taken)])
