"""A linear head for long texts, whose class may show in one window alone.

It is trained as in MI-SVM (Andrews, Tsochantaridis and Hofmann 2002): fit, pick each row's most telling window, repeat.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairattn.groups.engine.thresholds import calibrated
from fairattn.groups.heads import plain_head, weighted_head
from fairattn.groups.linear import Linear
from fairattn.groups.weights import equal_weights
from fairattn.groups.windows import Pooling, Windows

ROUNDS, MOST_RIVALS = 6, 2
CLEAR_LEAD = 0.01  # in accuracy, by which another pooling must beat the usual one

Labelled = tuple[Windows, np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray, int, tuple[np.ndarray, np.ndarray]], Linear]


def pooled_head(train: Labelled, validation: Labelled, class_count: int, fit: Fit = plain_head) -> Linear:
    """For the pooling that the windows have."""
    (windows, labels), held_out = train, validation[1]
    if windows.are_single or windows.pooling.rule == "mean":
        return fit(windows.mean(), labels, class_count, (validation[0].mean(), held_out))
    classes = np.repeat(labels, windows.counts)
    # Every window of a quiet row is quiet. Of the others, at first any may be the telling one.
    is_quiet, is_used = classes == windows.pooling.against, np.ones(len(classes), bool)
    for _ in range(ROUNDS):
        head = weighted_head(windows.values[is_used], classes[is_used], equal_weights(classes[is_used]), class_count)
        before, is_used = is_used, is_quiet.copy()
        is_used[windows.most_telling(head(windows.values))] = True
        if (before == is_used).all():
            break
    return Linear(head.weight, head.bias + calibrated(head(windows.under(head)), labels)[1])


def best_pooled_head(train: Labelled, validation: Labelled, class_count: int) -> tuple[Linear, Pooling]:
    """Of the usual pooling, the mean, and a telling window against each of the largest classes."""
    usual, largest = train[0].pooling, np.argsort(-np.bincount(train[1]), kind="stable")[:MOST_RIVALS]
    rivals = [] if train[0].are_single else [Pooling("mean"), *(Pooling("telling", int(code)) for code in largest)]

    def tried(pooling: Pooling) -> tuple[float, Linear, Pooling]:
        own, held_out = (replace(part, pooling=pooling) for part in (train[0], validation[0]))
        head = pooled_head((own, train[1]), (held_out, validation[1]), class_count)
        accuracy = (head(held_out.under(head)).argmax(1) == validation[1]).mean()
        return accuracy + CLEAR_LEAD * (pooling == usual), head, pooling

    return max(map(tried, dict.fromkeys([usual, *rivals])), key=lambda found: found[0])[1:]
