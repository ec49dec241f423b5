"""Guessing an attribute for all rows from the few on which it is known. The guess only ever weighs rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from fairattn.groups.heads import logistic, usual_c
from fairattn.groups.linear import Linear
from fairattn.groups.order import by_cell, size_ranks
from fairattn.groups.weights import group_weights

MOST_ROWS, FOLDS = 2000, 4
MANY_VALUES = 50  # a regression for each would take many times the features' memory, on a few rows of each
_BLOCK = 1024
STRENGTHS = (1, 5, 25)  # multiples of the usual C


@dataclass(frozen=True, eq=False)
class Guess:
    logits: Linear  # one for each of the attribute's values
    class_offsets: np.ndarray  # (classes, values): what knowing a row's class adds to them

    def __call__(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(labels) or 1, _BLOCK))  # values may be many
        return np.concatenate([(self.logits(features[b]) + self.class_offsets[labels[b]]).argmax(1) for b in blocks])

    def after(self, first: Linear) -> "Guess":
        return Guess(self.logits.after(first), self.class_offsets)


def in_turns(rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The row numbers, with each cell in turn giving its next one."""
    order = by_cell(rows, cells)
    ranks = size_ranks(cells[order])
    turns = np.arange(len(order)) - np.searchsorted(ranks, ranks)
    return order[np.argsort(turns, kind="stable")]


def evenly(cells: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """At most `count` row numbers, taking a random row from each cell in turn."""
    return in_turns(random.permutation(len(cells)), cells)[:count]


def guess_attribute(
    standardised: np.ndarray, labels: np.ndarray, values: np.ndarray, class_count: int, random: np.random.Generator
) -> tuple[Guess, float]:
    """From rows that all have a value. Also its cross-validated accuracy, with all cells counting equally."""
    count = int(values.max()) + 1
    rows = evenly(labels * count + values, MOST_ROWS, random)
    inputs, values, cells = standardised[rows], values[rows], (labels * count + values)[rows]
    weights, folds = group_weights(cells, values), np.empty(len(rows), int)
    folds[by_cell(np.arange(len(rows)), cells)] = np.arange(len(rows)) % FOLDS

    if count > MANY_VALUES:
        return Guess(_nearest_mean(inputs, values, count), np.zeros((class_count, count))), 0.0

    def held_out(c: float) -> tuple[float, float, float]:
        logits = np.zeros((len(rows), count))
        for fold in range(FOLDS):
            if len(np.unique(values[known := folds != fold])) > 1:
                logits[~known] = logistic(inputs[known], values[known], weights[known], count, c)(inputs[~known])
        likelihood = np.maximum(log_softmax(logits, 1)[np.arange(len(rows)), values], -10)
        return np.average(likelihood, weights=weights), np.average(logits.argmax(1) == values, weights=weights), c

    _, accuracy, c = max(held_out(multiple * usual_c(inputs.shape[1])) for multiple in STRENGTHS)
    return Guess(logistic(inputs, values, weights, count, c), np.zeros((class_count, count))), accuracy


def _nearest_mean(inputs: np.ndarray, values: np.ndarray, count: int) -> Linear:
    sums, sizes = np.zeros((count, inputs.shape[1]), inputs.dtype), np.bincount(values, minlength=count)
    np.add.at(sums, values, inputs)
    means = sums / (sizes[:, None] + 1)  # as if each had one more row, at the centre
    return Linear(means, np.where(sizes > 0, -np.square(means).sum(1) / 2, -1e4))


def agreement(guessed: np.ndarray, labels: np.ndarray, values: np.ndarray) -> float:
    """The accuracy that `guess_attribute` reports, of another guess."""
    return float(np.average(guessed == values, weights=group_weights(labels * (values.max() + 1) + values, values)))


def shortcut_score(logits: Linear, values: np.ndarray, labels: np.ndarray, class_count: int) -> Linear:
    """How much a row's likely attribute speaks for each class. `values` are the training rows'."""
    counts = np.ones((class_count, len(logits.bias)))
    np.add.at(counts, (labels, values), 1)
    # The logits of a value without rows stand for minus infinity, and the mean over values must not see them.
    present = np.isin(np.arange(len(logits.bias)), values)
    table = np.log(counts[:, present])
    table = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    return Linear(table @ logits.weight[present], np.zeros(class_count))
