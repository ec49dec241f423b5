"""Bounds on the difference between two models' extremes: of a worst cell, or of a widest gap.

Such a figure is the largest of many *contrasts*, each a signed sum of rates, like "TPR of group 3 minus TPR of group
1". The largest seen is biased upwards, and more so for a noisier model, so the difference of two is not centred on the
truth. But max(A) - max(B) = min over v of max over u of (A[u] - B[v]), and each A[u] - B[v] is linear. The inner
maximum is a choice among many, and pays for it (Bonferroni, over the contrasts that may be the largest). The outer
minimum needs no correction, since only the true v has to hold (the intersection-union principle).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaincinv

from fairattn.metrics.figures import Counts
from fairattn.metrics.intervals import rate_bounds

SELECTION, TRUE_POSITIVE, FALSE_POSITIVE = range(3)
# Beyond these, contrasts are counted in the correction but not tried: the leading ones decide the bound.
_GROUPS_AT_AN_END = 3
_CONTRASTS = 48


@dataclass(frozen=True)
class Contrasts:
    places: np.ndarray  # (contrasts, terms), into the flattened rates
    weights: np.ndarray  # (terms,)
    rivals: int  # how many contrasts the rows cannot rule out as the largest


class Rates:
    """One model's rates, as (kind of rate, group, class). Each further grouping's classes follow the first's.

    `groups` has a row of codes, and `counts` an entry, for each grouping. A row stands for `repeats` equal ones.
    """

    def __init__(
        self, labels: np.ndarray, predictions: np.ndarray, groups: np.ndarray, repeats: np.ndarray, counts: list[Counts]
    ) -> None:
        self._labels, self._predictions, self._groups, self._repeats = labels, predictions, groups, repeats
        self.hits = np.dstack([[part.predicted, part.correct, part.false_positives] for part in counts])
        self.cases = np.dstack([[part.cases + part.negatives, part.cases, part.negatives] for part in counts])
        self.values = self.hits / np.where(self.cases > 0, self.cases, 1)

    @cached_property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """Limits that hold for all groups at once. A rate without cases is neither high nor low."""
        low, high = rate_bounds(self.hits, self.cases, max(2, self.cases.shape[1] * len(self._groups)))
        return np.where(self.cases > 0, low, np.nan), np.where(self.cases > 0, high, np.nan)

    def reach(self, places: np.ndarray, upwards: np.ndarray, tail: float) -> np.ndarray:
        """How far each rate's Jeffreys limit lies from it."""
        hits, cases, values = (part.ravel()[places] for part in (self.hits, self.cases, self.values))
        towards = np.where(upwards, cases - hits, hits)  # mirrored, so that a tiny tail is never taken from 1
        limit = betaincinv(towards + 0.5, cases - towards + 0.5, tail)
        return np.maximum(0, np.where(upwards, 1 - values, values) - limit)

    def residuals(self, places: np.ndarray) -> np.ndarray:
        """(rates, rows), scaled so that the product of two rates' residuals is their correlation."""
        shape = (*self.hits.shape[:2], len(self._groups), self.hits.shape[2] // len(self._groups))
        kind, group, grouping, label = (part[:, None] for part in np.unravel_index(places, shape))
        is_case = (kind == SELECTION) | ((self._labels == label) == (kind == TRUE_POSITIVE))
        is_case &= self._groups[grouping[:, 0]] == group
        residuals = is_case * ((self._predictions == label) - self.values.ravel()[places, None])
        residuals *= np.sqrt(self._repeats)
        # The 1 stands for a disagreement each way that the test rows may have missed.
        return residuals / np.sqrt(np.square(residuals).sum(1, keepdims=True) + 1)


def _leading(scores: np.ndarray, most: int) -> np.ndarray:
    """Flat places of the highest scores that are not NaN."""
    order = np.argsort(-scores, axis=None, kind="stable")[:most]
    return order[~np.isnan(scores.ravel()[order])]


def lowest_cells(rates: Rates, at_most: bool) -> Contrasts:
    """Minus the worst cell's accuracy. `at_most` picks what may be largest, and otherwise what surely is large."""
    low, high = (limits[TRUE_POSITIVE] for limits in rates.box)
    places = _leading(-(low if at_most else high), _CONTRASTS) + TRUE_POSITIVE * low.size
    return Contrasts(places[:, None], np.array([-1.0]), int((low <= np.nanmin(high)).sum()))


def _pairs(rates: Rates, kind: int, classes: list[int], at_most: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Leading pairs of groups: places (pairs, classes, 2), scores (pairs, classes), and each class's rivals."""
    low, high = (limits[kind][:, classes] for limits in rates.box)
    top, bottom = (high, low) if at_most else (low, high)
    ends = (np.argsort(scores, axis=0, kind="stable")[:_GROUPS_AT_AN_END] for scores in (-top, bottom))
    first, second = (part.reshape(-1, len(classes)) for part in np.broadcast_arrays(next(ends)[:, None], next(ends)))
    scores = np.take_along_axis(top, first, 0) - np.take_along_axis(bottom, second, 0)
    places = [np.ravel_multi_index((kind, group, np.array(classes)), rates.hits.shape) for group in (first, second)]
    may_lead, may_trail = high >= np.fmax.reduce(low), low <= np.fmin.reduce(high)
    rivals = may_lead.sum(0) * may_trail.sum(0) - (may_lead & may_trail).sum(0)
    return np.stack(places, -1), np.where(first == second, np.nan, scores), rivals


def widest_gaps(rates: Rates, at_most: bool, *, kinds: tuple[int, ...], classes: list[int]) -> Contrasts:
    """The largest gap in any of these kinds of rate, over the classes."""
    by_kind = (_pairs(rates, kind, classes, at_most) for kind in kinds)
    places, scores, rivals = map(np.concatenate, zip(*by_kind, strict=True))
    return Contrasts(places.reshape(-1, 2)[_leading(scores, _CONTRASTS)], np.array([1.0, -1.0]), int(rivals.sum()))


def widest_larger_odds(rates: Rates, at_most: bool, *, classes: list[int]) -> Contrasts:
    """The larger of the gaps in the true- and false-positive rates, over the classes that have both."""
    kinds = (TRUE_POSITIVE, FALSE_POSITIVE)
    has_both = ((rates.cases[list(kinds)] > 0).sum(1) > 1).all(0)
    return widest_gaps(rates, at_most, kinds=kinds, classes=[label for label in classes if has_both[label]])


def widest_odds(rates: Rates, at_most: bool, *, classes: list[int]) -> Contrasts:
    """The mean of the gaps in the true- and false-positive rates, in the class where it is largest."""
    true, true_scores, true_rivals = _pairs(rates, TRUE_POSITIVE, classes, at_most)
    false, false_scores, false_rivals = _pairs(rates, FALSE_POSITIVE, classes, at_most)
    scores = true_scores[:, None] + false_scores
    first, second, label = np.unravel_index(_leading(scores, _CONTRASTS), scores.shape)
    places = np.concatenate([true[first, label], false[second, label]], axis=1)
    return Contrasts(places, np.array([0.5, -0.5, 0.5, -0.5]), int(true_rivals @ false_rivals))


def lower_bounds(
    first: Rates, sure: Contrasts, second: Rates, possible: Contrasts, tails: tuple[float, ...]
) -> np.ndarray:
    """For each tail, a lower bound on `first`'s largest contrast minus `second`'s.

    A difference's margin is put together from its rates' own limits and their correlations, which keeps the skew of a
    small cell (the method of variance estimates recovery).
    """
    # The second's contrasts are tried for the first too, because there the two models' errors cancel.
    sides = ((first, np.concatenate([sure.places, possible.places]), 1), (second, possible.places, -1))
    used, inverses = zip(*(np.unique(places, return_inverse=True) for _, places, _ in sides), strict=True)
    residuals = np.concatenate([first.residuals(used[0]), second.residuals(used[1])])
    correlation = residuals @ residuals.T
    np.fill_diagonal(correlation, 1)
    mine, theirs = (rates.values.ravel()[places] @ sure.weights for rates, places, _ in sides)
    bounds = []
    for tail in tails:
        margins = []
        for (rates, places, sign), inverse, offset in zip(sides, inverses, (0, len(used[0])), strict=True):
            weights, margin = sign * sure.weights, np.zeros((len(places), len(correlation)))
            reach = rates.reach(places, weights < 0, tail / max(1, sure.rivals))
            np.put_along_axis(margin, offset + inverse.reshape(places.shape), weights * reach, axis=1)
            margins.append(margin)
        first_square, second_square = (((margin @ correlation) * margin).sum(1) for margin in margins)
        squares = first_square[:, None] + second_square + 2 * margins[0] @ correlation @ margins[1].T
        bounds.append((mine[:, None] - theirs - np.sqrt(np.maximum(squares, 0))).max(0).min())
    return np.array(bounds)
