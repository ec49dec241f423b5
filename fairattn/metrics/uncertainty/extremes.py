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

from fairattn.metrics.figures import GAPS, LARGER_ODDS, WORST_GROUP, Counts, positive_classes, worst_of
from fairattn.metrics.intervals import Estimate, rate_bounds

_KINDS = ("selection_rate", "true_positive_rate", "false_positive_rate")
_SELECTION, _TRUE_POSITIVE = 0, 1
# Beyond these, contrasts are counted in the correction but not tried: the leading ones decide the bound.
_GROUPS_AT_AN_END = 3
_CONTRASTS = 48


@dataclass(frozen=True)
class Contrasts:
    places: np.ndarray  # (contrasts, terms), into the flattened rates
    weights: np.ndarray  # (terms,)
    rivals: int  # how many contrasts the rows cannot rule out as the largest


@dataclass(frozen=True, eq=False)
class Kinds:
    """Test rows, of which each stands for `repeats` equal ones."""

    labels: np.ndarray
    groups: np.ndarray  # (groupings, rows)
    repeats: np.ndarray
    worth: np.ndarray  # (groupings, groups): how much of an independent row one of its rows is
    overall_worth: float
    class_count: int


class Rates:
    """One model's rates, as (kind of rate, group, class). Each further grouping's classes follow the first's."""

    def __init__(self, rows: Kinds, predictions: np.ndarray, positive: int | None) -> None:
        self._rows, self._predictions, self._positives = rows, predictions, positive_classes(rows.class_count, positive)
        self._counts = [
            Counts.of(rows.labels, predictions, codes, (len(worth), rows.class_count), rows.repeats).scaled(worth)
            for codes, worth in zip(rows.groups, rows.worth, strict=True)
        ]
        by_grouping = [[counts.rates[name] for name in _KINDS] for counts in self._counts]
        self.hits, self.cases = np.concatenate(by_grouping, axis=-1).swapaxes(0, 1).copy()
        self.values = self.hits / np.where(self.cases > 0, self.cases, 1)

    def figure(self, name: str) -> Estimate | None:
        return worst_of(name, [counts.figure(name, self._positives) for counts in self._counts])

    @cached_property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """Limits that hold for all groups at once. A rate without cases is neither high nor low."""
        low, high = rate_bounds(self.hits, self.cases, max(2, self.cases.shape[1] * len(self._counts)))
        return np.where(self.cases > 0, low, np.nan), np.where(self.cases > 0, high, np.nan)

    def reach(self, places: np.ndarray, upwards: np.ndarray, tail: float) -> np.ndarray:
        """How far each rate's Jeffreys limit lies from it."""
        hits, cases, values = (part.ravel()[places] for part in (self.hits, self.cases, self.values))
        towards = np.where(upwards, cases - hits, hits)  # mirrored, so that a tiny tail is never taken from 1
        limit = betaincinv(towards + 0.5, cases - towards + 0.5, tail)
        return np.maximum(0, np.where(upwards, 1 - values, values) - limit)

    def residuals(self, places: np.ndarray) -> np.ndarray:
        """(rates, rows), scaled so that the product of two rates' residuals is their correlation."""
        rows = self._rows
        shape = (*self.hits.shape[:2], len(rows.groups), rows.class_count)
        kind, group, grouping, label = (part[:, None] for part in np.unravel_index(places, shape))
        is_case = (kind == _SELECTION) | ((rows.labels == label) == (kind == _TRUE_POSITIVE))
        is_case &= rows.groups[grouping[:, 0]] == group
        residuals = is_case * ((self._predictions == label) - self.values.ravel()[places, None])
        residuals *= np.sqrt(rows.repeats * rows.overall_worth)
        # The 1 stands for a disagreement each way that the test rows may have missed.
        return residuals / np.sqrt(np.square(residuals).sum(1, keepdims=True) + 1)

    def contrasts(self, name: str, at_most: bool) -> Contrasts:
        """Those of a figure that may be the largest (`at_most`), or else those that surely are large."""
        if name == WORST_GROUP:  # minus each cell's accuracy
            low, high = (limits[_TRUE_POSITIVE] for limits in self.box)
            places = _leading(-(low if at_most else high)) + _TRUE_POSITIVE * low.size
            return Contrasts(places[:, None], np.array([-1.0]), int((low <= np.nanmin(high)).sum()))
        kinds = [_KINDS.index(rate) for rate in GAPS[name]]
        has_gaps = ((self.cases[kinds] > 0).sum(1) > 1).all(0)
        is_positive = np.isin(np.arange(len(has_gaps)) % self._rows.class_count, self._positives)
        by_kind = [self._pairs(kind, np.flatnonzero(has_gaps & is_positive), at_most) for kind in kinds]
        if len(kinds) == 1 or name == LARGER_ODDS:
            places, scores, rivals = map(np.concatenate, zip(*by_kind, strict=True))
            return Contrasts(places.reshape(-1, 2)[_leading(scores)], np.array([1.0, -1.0]), int(rivals.sum()))
        (true, true_scores, true_rivals), (false, false_scores, false_rivals) = by_kind
        scores = true_scores[:, None] + false_scores
        first, second, label = np.unravel_index(_leading(scores), scores.shape)
        places = np.concatenate([true[first, label], false[second, label]], axis=1)
        return Contrasts(places, np.array([0.5, -0.5, 0.5, -0.5]), int(true_rivals @ false_rivals))

    def _pairs(self, kind: int, classes: np.ndarray, at_most: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Leading pairs of groups: places (pairs, classes, 2), scores (pairs, classes), and each class's rivals."""
        low, high = (limits[kind][:, classes] for limits in self.box)
        top, bottom = (high, low) if at_most else (low, high)
        highest, lowest = (np.argsort(scores, axis=0, kind="stable")[:_GROUPS_AT_AN_END] for scores in (-top, bottom))
        first, second = (part.reshape(-1, len(classes)) for part in np.broadcast_arrays(highest[:, None], lowest))
        scores = np.take_along_axis(top, first, 0) - np.take_along_axis(bottom, second, 0)
        places = [np.ravel_multi_index((kind, group, classes), self.hits.shape) for group in (first, second)]
        may_lead, may_trail = high >= np.fmax.reduce(low), low <= np.fmin.reduce(high)
        rivals = may_lead.sum(0) * may_trail.sum(0) - (may_lead & may_trail).sum(0)
        return np.stack(places, -1), np.where(first == second, np.nan, scores), rivals


def _leading(scores: np.ndarray) -> np.ndarray:
    """Flat places of the highest scores that are not NaN."""
    order = np.argsort(-scores, axis=None, kind="stable")[:_CONTRASTS]
    return order[~np.isnan(scores.ravel()[order])]


def lower_bounds(name: str, first: Rates, second: Rates, tails: tuple[float, ...]) -> np.ndarray:
    """For each tail, a lower bound on `first`'s largest contrast minus `second`'s.

    A difference's margin is put together from its rates' own limits and their correlations, which keeps the skew of a
    small cell (the method of variance estimates recovery).
    """
    sure, possible = first.contrasts(name, at_most=False), second.contrasts(name, at_most=True)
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
