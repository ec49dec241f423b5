"""A 95% interval for the difference between two methods that were tested on the same rows.

Two things vary: which rows were drawn for the test, and the seed. Their variances add, and Student's t allows for how
few seeds there are.

A worst cell or a widest gap is the largest of many *contrasts*, each a signed sum of rates, like "TPR of group 3 minus
TPR of group 1". The largest seen is biased upwards, and more so for a noisier model, so the difference of two is not
centred on the truth. But max(A) - max(B) = min over v of max over u of (A[u] - B[v]), and each A[u] - B[v] is linear.
The inner maximum is a choice among many, and pays for it (Bonferroni, over the contrasts that may be the largest). The
outer minimum needs no correction, since only the true v has to hold (the intersection-union principle).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri, stdtrit

from fairattn.metrics.figures import GAPS, LARGER_ODDS, WORST_CLASS, WORST_GROUP, Counts, positive_classes, worst_of
from fairattn.metrics.intervals import ALPHA, Estimate, rate_bounds
from fairattn.metrics.uncertainty.dependence import Dependence

FIGURES = ("accuracy", WORST_GROUP, "demographic_parity", "equal_opportunity", "equalized_odds")
ALL_FIGURES = ("accuracy", WORST_CLASS, *FIGURES[1:], "equalized_odds_max", "accuracy_gap")
_TAILS = (0.5, ALPHA / 2)  # the first bound holds the bias, and the step to the second the noise
_Z = ndtri(1 - ALPHA / 2)
_KINDS = ("selection_rate", "true_positive_rate", "false_positive_rate")
_SELECTION, _TRUE_POSITIVE = 0, 1
# Beyond these, contrasts are counted in the correction but not tried: the leading ones decide the bound.
_GROUPS_AT_AN_END = 3
_CONTRASTS = 48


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
) -> dict[str, Estimate | None]:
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
    rows = _Kinds(columns[0], columns[1 : 1 + len(groups)], kinds.to_numpy(), worth, dependence.overall_worth, classes)
    runs = _Runs(rows, columns[1 + len(groups) :], positive, len(method), list(method) == list(reference))
    differences = {name: runs.difference(name) for name in figures}
    if all(np.array_equal(predictions[mine], predictions[theirs]) for mine, theirs in runs.pairs):  # one model, twice
        return {name: each and Estimate(0.0, 0.0, 0.0) for name, each in differences.items()}
    return differences


@dataclass(frozen=True)
class _Contrasts:
    places: np.ndarray  # (contrasts, terms), into the flattened rates
    weights: np.ndarray  # (terms,)
    rivals: int  # how many contrasts the rows cannot rule out as the largest


@dataclass(frozen=True, eq=False)
class _Kinds:
    """Test rows, of which each stands for `repeats` equal ones."""

    labels: np.ndarray
    groups: np.ndarray  # (groupings, rows)
    repeats: np.ndarray
    worth: np.ndarray  # (groupings, groups): how much of an independent row one of its rows is
    overall_worth: float
    class_count: int


class _Rates:
    """One model's rates, as (kind of rate, group, class). Each further grouping's classes follow the first's."""

    def __init__(self, rows: _Kinds, predictions: np.ndarray, positive: int | None) -> None:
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

    def contrasts(self, name: str, at_most: bool) -> _Contrasts:
        """Those of a figure that may be the largest (`at_most`), or else those that surely are large."""
        if name == WORST_GROUP:  # minus each cell's accuracy
            low, high = (limits[_TRUE_POSITIVE] for limits in self.box)
            places = _leading(-(low if at_most else high)) + _TRUE_POSITIVE * low.size
            return _Contrasts(places[:, None], np.array([-1.0]), int((low <= np.nanmin(high)).sum()))
        kinds = [_KINDS.index(rate) for rate in GAPS[name]]
        has_gaps = ((self.cases[kinds] > 0).sum(1) > 1).all(0)
        is_positive = np.isin(np.arange(len(has_gaps)) % self._rows.class_count, self._positives)
        by_kind = [self._pairs(kind, np.flatnonzero(has_gaps & is_positive), at_most) for kind in kinds]
        if len(kinds) == 1 or name == LARGER_ODDS:
            places, scores, rivals = map(np.concatenate, zip(*by_kind, strict=True))
            return _Contrasts(places.reshape(-1, 2)[_leading(scores)], np.array([1.0, -1.0]), int(rivals.sum()))
        (true, true_scores, true_rivals), (false, false_scores, false_rivals) = by_kind
        scores = true_scores[:, None] + false_scores
        first, second, label = np.unravel_index(_leading(scores), scores.shape)
        places = np.concatenate([true[first, label], false[second, label]], axis=1)
        return _Contrasts(places, np.array([0.5, -0.5, 0.5, -0.5]), int(true_rivals @ false_rivals))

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


def _lower_bounds(name: str, first: _Rates, second: _Rates) -> np.ndarray:
    """For each of _TAILS, a lower bound on `first`'s largest contrast minus `second`'s.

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
    for tail in _TAILS:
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


@dataclass(frozen=True, eq=False)
class _Runs:
    rows: _Kinds
    predictions: np.ndarray  # of the method's seeds, then the reference's
    positive: int | None
    seeds: int  # the method's
    same_seeds: bool

    @property
    def pairs(self) -> list[tuple[int, int]]:
        mine, theirs = range(self.seeds), range(self.seeds, len(self.predictions))
        return list(zip(mine, theirs, strict=True) if self.same_seeds else product(mine, theirs))

    @cached_property
    def _rates(self) -> list[_Rates]:
        return [_Rates(self.rows, run, self.positive) for run in self.predictions]

    def difference(self, name: str) -> Estimate | None:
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
        ahead = np.mean([_lower_bounds(name, mine, theirs) for mine, theirs in pairs], axis=0)
        behind = np.mean([_lower_bounds(name, theirs, mine) for mine, theirs in pairs], axis=0)
        if name == WORST_GROUP:  # its contrasts are negated
            ahead, behind = behind, ahead
        return self._over_seeds(np.array(values), ahead, -behind)

    def _accuracy(self) -> Estimate:
        repeats, correct = self.rows.repeats * self.rows.overall_worth, 1 * (self.predictions == self.rows.labels)
        gains = correct[: self.seeds].mean(0) - correct[self.seeds :].mean(0)
        # One more disagreement each way keeps the interval honest when the rows show few (Bonett and Price).
        rows = repeats.sum() + 2
        centre = gains @ repeats / rows
        margin = np.array([0, _Z * np.sqrt(((gains**2 @ repeats + 2) / rows - centre**2) / rows)])
        return self._over_seeds(correct @ repeats / repeats.sum(), centre - margin, centre + margin)

    def _over_seeds(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Estimate:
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
        return Estimate(float(value), float(low), float(high))
