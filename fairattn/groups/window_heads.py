"""Linear heads for rows that may be long texts, whose class can show in one window alone.

Those are trained as in MI-SVM (Andrews et al. 2002): fit, pick each row's highest-scoring window, and repeat.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairattn.groups.engine.thresholds import calibrated
from fairattn.groups.heads import PLAIN_STRENGTHS, plain_head, usual_c, weighted_head
from fairattn.groups.linear import Linear
from fairattn.groups.selection import label_scores
from fairattn.groups.targets import Target, joined, targets_in
from fairattn.groups.weights import equal_weights
from fairattn.groups.windows import Pooling, Windows

ROUNDS, MOST_RIVALS = 3, 2
WEAKER_PENALTY = 10  # times the usual C
CHANCE = 3  # standard errors by which some word of a vocabulary is always more frequent in a class
MARKING = 3  # times as frequent in a class as elsewhere, from which a word marks it
CLEAR_LEAD = 0.01  # in accuracy, by which another pooling must beat the usual one

Labelled = tuple[Windows, np.ndarray]


def pooled_head(
    train: Labelled, validation: Labelled, class_count: int, c: float | None = None, window_c: float | None = None
) -> Linear:
    """For the pooling that the windows have. Without `c`, the penalty on whole rows is chosen for accuracy."""
    (windows, labels), held_out = train, validation[1]
    if windows.are_averaged:
        if c is not None:
            return weighted_head(windows.mean(), labels, np.ones(len(labels)), class_count, c)
        return plain_head(windows.mean(), labels, class_count, (validation[0].mean(), held_out))
    classes = np.repeat(labels, windows.counts)
    is_quiet = classes == windows.pooling.against  # every window of a quiet row is quiet
    is_used = is_quiet | _first_guess(windows, labels != windows.pooling.against)
    for _ in range(ROUNDS):
        weights = equal_weights(classes[is_used])
        head = weighted_head(windows.values[is_used], classes[is_used], weights, class_count, window_c)
        before, is_used = is_used, is_quiet.copy()
        is_used[windows.highest_scoring(head(windows.values))] = True
        if (before == is_used).all():
            break
    # The highest of many windows is higher than a usual one, and more so on rows that the head has not learned.
    windows, labels = validation if len(np.unique(held_out)) == class_count else train
    return Linear(head.weight, head.bias + calibrated(head(windows.under(head)), labels)[1])


def _holders(windows: Windows) -> Any:
    """A sparse matrix of the words that each row holds in any of its windows."""
    if windows.words is None:
        return csr_array((len(windows), 1))
    owners = windows.owners
    return (csr_array((np.ones(len(owners)), (owners, np.arange(len(owners))))) @ windows.words) > 0


def background_scores(holders: Any, labels: np.ndarray, class_count: int) -> np.ndarray:
    """For each class, how well the rule "a text has it unless it holds a word that marks another" tells it apart.

    That is the share of the other classes' rows that hold such a word, less the share of its own rows.
    `holders` is a sparse matrix of the words that each row holds.
    """
    holders, members = holders[:, np.unique(holders.indices)].astype(float), labels[:, None] == np.arange(class_count)
    sizes, other_sizes = members.sum(0).clip(1), (~members).sum(0).clip(1)
    inside, outside = holders.T @ members / sizes, holders.T @ ~members / other_sizes
    share = holders.mean(0)[:, None]
    error = np.sqrt((share * (1 - share)).clip(1e-9) * (1 / sizes + 1 / other_sizes))
    is_marked = holders @ ((inside > MARKING * outside) & (inside - outside > CHANCE * error)) > 0
    marks_another = is_marked.sum(1, keepdims=True) > is_marked
    return (marks_another & ~members).sum(0) / other_sizes - (marks_another & members).sum(0) / sizes


def _first_guess(windows: Windows, is_loud: np.ndarray) -> np.ndarray:
    """Each row's windows that hold most of the words which rows that are not quiet have more often. Else all."""
    if windows.words is None:
        return np.ones(len(windows.values), bool)
    holders = _holders(windows)
    share, loud, quiet = (np.ravel(holders[rows].mean(0)) for rows in (np.arange(len(is_loud)), is_loud, ~is_loud))
    error = np.sqrt((share * (1 - share)).clip(1e-9) * (1 / is_loud.sum() + 1 / (~is_loud).sum()))
    scores = windows.words @ np.square(((loud - quiet) / error - CHANCE).clip(0))
    return scores == np.maximum.reduceat(scores, windows.starts)[windows.owners]


def best_pooled_head(train: Labelled, validation: Labelled, class_count: int) -> tuple[Linear, Pooling]:
    """Of the usual pooling, the mean, and the highest-scoring window against each of the largest classes."""
    usual = train[0].pooling

    def tried(pooling: Pooling, window_c: float | None = None) -> tuple[float, Linear, Pooling]:
        windows, held_out = (replace(part, pooling=pooling) for part in (train[0], validation[0]))
        head = pooled_head((windows, train[1]), (held_out, validation[1]), class_count, window_c=window_c)
        accuracy = (head(held_out.under(head)).argmax(1) == validation[1]).mean()
        return accuracy + CLEAR_LEAD * (pooling == usual), head, pooling

    if train[0].are_single or usual.is_given:
        return tried(usual)[1:]
    scores = background_scores(_holders(train[0]), train[1], class_count)  # they order classes of one size
    largest = np.lexsort((-scores, -np.bincount(train[1], minlength=class_count)))[:MOST_RIVALS]
    rivals = [replace(usual, rule="telling", against=int(code)) for code in largest]
    rivals.append(replace(usual, rule="mean", against=0))
    ranked = sorted(map(tried, dict.fromkeys([usual, *rivals])), key=lambda trial: -trial[0])
    if ranked[0][2].rule == "mean":
        # The mean has chosen its penalty, and fades on longer texts. So the runner-up gets a second try, and a tie.
        ranked.insert(0, tried(ranked[1][2], WEAKER_PENALTY * usual_c(train[0].values.shape[1])))
    return max(ranked, key=lambda trial: trial[0])[1:]


def label_heads(train: Labelled, validation: Labelled) -> Linear:
    """A row for each of several labels. A rare one cannot choose a penalty, so all share that of the best mean AUC."""
    targets, tried = targets_in(train[1]), list[tuple[float, Linear]]()

    def head_for(target: Target, c: float) -> Linear:
        known = [(windows[target.rows(labels)], target.classes(labels)) for windows, labels in (train, validation)]
        return pooled_head(known[0], known[1], 2, c)

    for multiple in PLAIN_STRENGTHS:
        heads = joined(targets, [head_for(each, multiple * usual_c(train[0].values.shape[1])) for each in targets])
        tried.append((label_scores(validation[0].logits(heads), validation[1])["auc"], heads))
        if len(tried) > 1 and (tried[-1][0] < tried[-2][0] or not train[0].are_single):
            break
    return max(reversed(tried), key=lambda pair: pair[0])[1]
