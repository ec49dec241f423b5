"""Sources of groups: without group labels, or from the rows that have them. All read standardised features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from fairattn.groups.engine.directions import MOST_ROWS, least_factor_variance
from fairattn.groups.engine.thresholds import are_small, class_means
from fairattn.groups.guess import ClusterSearch, Guess, guess_attribute, shortcut_score
from fairattn.groups.heads import logistic, usual_c
from fairattn.groups.inputs import Attribute
from fairattn.groups.linear import Linear, principal_components, widening
from fairattn.groups.order import by_cell, evenly
from fairattn.groups.twins import Twins, error_groups, train_twins
from fairattn.groups.weights import classes_balanced, equal_weights, group_weights

COMPONENTS, CLUSTER_STARTS, MOST_FURTHER_CLUSTERS = 48, 4, 2
XRM_LR, XRM_STEPS = 1e-3, 200
XRM_CAP, CLUSTERS_CAP = 5, 10  # a row's largest weight, in multiples of its class's
FULL_EVIDENCE = 0.05  # the mean group's accuracy above one half, after a standard error
CLEAR_SEPARATION, FAINT_SEPARATION = 4.0, 2.5  # of two clusters, in standard deviations
LEAST_CLUSTER_SHARE, LEAST_LINK = 0.2, 0.05
ROWS_PER_COMPONENT = 20  # few rows in many dimensions always split clearly


@dataclass
class Rows:
    """Standardised training rows, and what several sources need of them."""

    features: np.ndarray
    labels: np.ndarray
    class_count: int
    random: np.random.Generator
    order: np.ndarray | None = None  # of the rows, where they do not come in one that follows from their content

    @property
    def in_order(self) -> np.ndarray:
        return np.arange(len(self.labels)) if self.order is None else self.order

    @cached_property
    def sample(self) -> np.ndarray | slice:
        if len(self.labels) <= MOST_ROWS:
            return slice(None) if self.order is None else self.order
        return self.in_order[np.sort(evenly(self.labels[self.in_order], MOST_ROWS, self.random))]

    @cached_property
    def components(self) -> Linear:
        count = min(COMPONENTS, len(self.labels) // ROWS_PER_COMPONENT)
        return principal_components(self.features[self.sample], max(count, 2 * self.class_count))

    @cached_property
    def reduced(self) -> np.ndarray:
        return self.components(self.features[self.sample])

    @cached_property
    def cluster_search(self) -> ClusterSearch:
        return ClusterSearch(self.reduced, self.labels[self.sample], self.class_count)

    @cached_property
    def xrm(self) -> Twins:
        """XRM's two models, on the reduced rows."""
        return train_twins(self.reduced, self.labels[self.sample], self.class_count, XRM_LR, XRM_STEPS, self.random)


@dataclass(frozen=True, eq=False)
class Found:
    """What a source gives. Its rules are XRM's two models, or else a guess for each attribute."""

    source: str
    weights: np.ndarray
    shortcut: Linear
    twins: Twins | None = None
    guesses: Sequence[Guess] = ()
    further: Sequence[Guess] = ()  # other shortcuts, which only the engine uses

    def columns(self, features: np.ndarray, labels: np.ndarray, known: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each attribute's `known` codes, if any are given, with the guess in the place of -1."""
        guessed = [guess(features, labels) for guess in self.guesses]
        return list(np.where(np.less(known, 0), guessed, known)) if known else guessed

    def ids(self, features: np.ndarray, labels: np.ndarray, known: Sequence[np.ndarray]) -> np.ndarray:
        if self.twins is not None:
            return error_groups(labels, self.twins.misses(features, labels))
        return _crossed(labels, self.columns(features, labels, known), self.guesses)


def _follow_a_factor(rows: Rows) -> bool:
    """Whether XRM's models read something that varies within the classes by more than noise would.

    If no direction stands out, all that they can have learned is the task, and noise.
    """
    labels, weight = rows.labels[rows.sample], rows.xrm.mean_logits().weight
    weight = weight - weight.mean(0)
    logits = rows.reduced @ weight.T
    within = sum(logits[labels == label].var(0).sum() * (labels == label).mean() for label in np.unique(labels))
    return bool(within > least_factor_variance(len(labels), rows.features.shape[1]) * np.square(weight).sum())


def _clusters(rows: Rows, least_separation: float) -> Guess | None:
    """The clearest split into two large clusters whose shares differ between classes, if there is one."""
    labels, leaning = rows.labels[rows.sample], rows.xrm.mean_logits()(rows.reduced)
    leaning -= leaning.mean(0)
    starts = [leaning @ principal_components(leaning, 1).weight[0], *rows.reduced.T[:CLUSTER_STARTS]]
    usable = [
        clusters
        for clusters in (rows.cluster_search.starting_from(start > 0) for start in starts)
        if clusters.separation >= least_separation
        and clusters.gain * len(labels) > rows.reduced.shape[1] + 10  # noise gives about half a unit for each dimension
        and abs(clusters.shares[labels].mean() - 0.5) <= 0.5 - LEAST_CLUSTER_SHARE
        and np.ptp(clusters.shares) >= LEAST_LINK
    ]
    if not usable or len(labels) < ROWS_PER_COMPONENT * rows.reduced.shape[1]:
        return None
    return max(usable, key=lambda clusters: clusters.gain).guess.after(rows.components)


def _cluster_for_each_class(rows: Rows, least_separation: float) -> list[Guess]:
    """Such as a colour for each digit. Splits in two would find only some, and the model would lean on the rest."""
    count, (size, width) = rows.class_count, rows.reduced.shape
    if count < 3 or size < ROWS_PER_COMPONENT * max(width, count**2):
        return []
    clusters = rows.cluster_search.several_from(np.eye(count)[rows.xrm.mean_logits()(rows.reduced).argmax(1)])
    is_clear = clusters.separation >= least_separation and clusters.gain * size > (count - 1) * (width + count)
    return [clusters.guess.after(rows.components)] if is_clear else []


def _further_clusters(rows: Rows, first: Guess, least_separation: float, most: int) -> list[Guess]:
    """Those in what is left once the first is projected out. A model that loses one shortcut leans on the next."""
    if not most or rows.reduced.shape[1] < 2:
        return []
    labels = rows.labels[rows.sample]
    step = first(rows.features[rows.sample], labels) @ (rows.reduced - class_means(rows.reduced, labels)[labels])
    axes = null_space(step[None]).T
    projection = Linear(axes, np.zeros(len(axes), np.float32))
    rest = replace(rows, features=projection(rows.reduced), labels=labels, order=None)
    if (guess := _clusters(rest, least_separation)) is None:
        return []
    guesses = [guess, *_further_clusters(rest, guess, least_separation, most - 1)]
    return [each.after(projection.after(rows.components)) for each in guesses]


def _evidence(rows: Rows, groups: np.ndarray) -> float:
    """From 0 to 1: how surely a head can be right in all the groups at once.

    Where there is no shortcut XRM's models learn the task, and nothing gets right both their hits and their misses.
    """
    features, labels, groups = rows.features[rows.sample], rows.labels[rows.sample], groups[rows.sample]
    order = by_cell(rows.random.permutation(len(labels)), groups)
    correct, c = np.zeros(len(labels)), usual_c(features.shape[1])
    for known, held_out in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        if len(np.unique(labels[known])) < 2:
            return 0.0
        weights = group_weights(groups[known], labels[known])
        head = logistic(features[known], labels[known], weights, rows.class_count, c, tolerance=3e-3)
        correct[held_out] = head(features[held_out]).argmax(1) == labels[held_out]
    shares = equal_weights(groups) / len(labels)
    margin = shares @ correct - 0.5 - np.sqrt(shares @ shares) / 2
    return float(np.clip(margin / FULL_EVIDENCE, 0, 1))


def without_labels(rows: Rows) -> Found:
    """The search counts classes equally, so the noise of a small one would lead it astray. It reads only the others."""
    is_searched = ~are_small(np.bincount(rows.labels) / len(rows.labels))
    if is_searched.all() or is_searched.sum() < 2:
        return _searched(rows)
    kept = rows.in_order[is_searched[rows.labels[rows.in_order]]]
    codes = (np.cumsum(is_searched) - 1)[rows.labels[kept]]
    rules = _searched(Rows(rows.features[kept], codes, int(is_searched.sum()), rows.random))
    weights = np.ones(len(rows.labels))
    weights[kept] = rules.weights
    # A class that was not searched gets the mean of the others' rules. That is never the highest, so XRM never says it.
    widened = widening(np.flatnonzero(is_searched), len(is_searched))
    both = Linear(np.kron(np.eye(2), widened), np.zeros(2 * len(widened)))
    twins = rules.twins and replace(rules.twins, logits=both.after(rules.twins.logits))
    shortcut = Linear(widened, np.zeros(len(widened))).after(rules.shortcut)
    guesses = [replace(guess, class_offsets=widened @ guess.class_offsets) for guess in rules.guesses]
    further = [replace(guess, class_offsets=widened @ guess.class_offsets) for guess in rules.further]
    return Found(rules.source, classes_balanced(weights, rows.labels), shortcut, twins, guesses, further)


def _searched(rows: Rows) -> Found:
    labels, balanced, has_factor = rows.labels, equal_weights(rows.labels), _follow_a_factor(rows)
    # An encoder's features have faint clusters everywhere. Among features of equal spread, a faint one is a finding.
    least_separation = CLEAR_SEPARATION if has_factor else FAINT_SEPARATION
    guess, further = _clusters(rows, least_separation), _cluster_for_each_class(rows, least_separation)
    xrm = replace(rows.xrm, logits=rows.xrm.logits.after(rows.components))
    missed = error_groups(labels, xrm.misses(rows.features, labels))
    strength = _evidence(rows, missed) if has_factor else 0.0
    weights = strength * group_weights(missed, labels, XRM_CAP) + (1 - strength) * balanced
    if guess is not None:
        sides = guess(rows.features, labels)
        by_cluster = group_weights(2 * labels + sides, labels, CLUSTERS_CAP)
        # A row gets full weight only where both sources agree, which limits the harm when one is off the mark.
        weights = (weights + by_cluster) / 2 if strength else by_cluster
        shortcut = shortcut_score(guess.logits, sides, labels, rows.class_count)
        further += _further_clusters(rows, guess, least_separation, MOST_FURTHER_CLUSTERS)
        return Found("clusters", weights, shortcut, guesses=[guess], further=further)
    if strength == 0:
        nothing = Linear(np.zeros((rows.class_count, rows.features.shape[1])), np.zeros(rows.class_count))
        return Found("classes", balanced, nothing, further=further)
    return Found("twins", weights, xrm.mean_logits(), xrm, further=further)


def _guess(rows: Rows, attribute: Attribute) -> Guess:
    known = rows.in_order[attribute.codes[rows.in_order] >= 0]
    features, labels, values = rows.features[known], rows.labels[known], attribute.codes[known]
    guess, accuracy = guess_attribute(features, labels, values, rows.class_count, rows.random)
    if len(attribute.values) > 2 or len(known) > 0.9 * len(rows.labels):
        return guess
    # All rows place a cluster's border far better than a few labelled ones do.
    start = guess(rows.features[rows.sample], rows.labels[rows.sample])
    clusters = rows.cluster_search.starting_from(start == 1)
    if clusters.separation <= FAINT_SEPARATION:
        return guess
    snapped, weights = clusters.guess.after(rows.components), group_weights(2 * labels + values, values)
    return snapped if np.average(snapped(features, labels) == values, weights=weights) >= accuracy else guess


def _crossed(labels: np.ndarray, columns: Sequence[np.ndarray], guesses: Sequence[Guess]) -> np.ndarray:
    """A number for each class and combination of values."""
    ids = labels.astype(np.int64)
    for column, guess in zip(columns, guesses, strict=True):
        ids = ids * len(guess.logits.bias) + column
    return ids


def from_labels(rows: Rows, attributes: Sequence[Attribute]) -> Found:
    guesses = [_guess(rows, attribute) for attribute in attributes]
    columns, weight = [], np.zeros((rows.class_count, rows.features.shape[1]))
    for attribute, guess in zip(attributes, guesses, strict=True):
        columns.append(np.where(attribute.codes >= 0, attribute.codes, guess(rows.features, rows.labels)))
        weight += shortcut_score(guess.logits, columns[-1], rows.labels, rows.class_count).weight
    weights = group_weights(_crossed(rows.labels, columns, guesses), rows.labels)
    return Found("labels", weights, Linear(weight, np.zeros(rows.class_count)), guesses=guesses)
