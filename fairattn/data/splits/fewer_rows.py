"""`data.most_rows`: a sample of each split that is too large, in which rare classes keep their rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairattn.data.config import MostRows
from fairattn.data.splits.drawing import lots_of
from fairattn.data.splits.parts import Split, Splits, strata

RARE_SHARE = 0.2  # of an even share of the training rows, up to which a class is kept whole
RARE_ROWS = 30  # the same for validation, whose shares must stay near the data's


def left_out(split: str) -> str:
    return f"{split} rows beyond data.most_rows"


def with_most_rows(splits: Splits, most: MostRows, seed: int) -> Splits:
    kept: dict[str, Any] = {}
    dropped = dict(splits.dropped)
    for name, split in splits.items():
        if (count := getattr(most, name)) is not None and count < len(split):
            if name == "test":  # by their own lots, so that a larger sample holds a smaller one
                order = np.argsort(lots_of(split.digests, seed), kind="stable")
                kept[name] = split.select(np.sort(order[drawn_rows(split.select(order), name, count, None, False)]))
            else:
                kept[name] = sample_of(split, drawn_rows(split, name, count, seed, most.keep_groups))
            dropped[left_out(name)] = len(split) - len(kept[name])
    return replace(splits, **kept, dropped=dropped, drawing=splits.drawing | {"most_rows": most.model_dump()})


def sample_of(split: Split, rows: np.ndarray) -> Split:
    """These rows, with weights under which each class has the share that it had."""
    classes = np.unique(strata(split.labels), return_inverse=True)[1]
    weights = np.ones(len(split)) if split.weights is None else split.weights
    before, after = np.bincount(classes, weights), np.bincount(classes[rows], weights[rows])
    return replace(split.select(rows), weights=weights[rows] * before[classes[rows]] / after[classes[rows]])


def drawn_rows(split: Split, name: str, count: int, seed: int | None, keeps_groups: bool) -> np.ndarray:
    """Without a seed, the first of each class."""
    classes = np.unique(strata(split.labels), return_inverse=True)[1]
    sizes = np.bincount(classes)
    lots = np.arange(len(split)) if seed is None else np.random.default_rng(seed).random(len(split))
    order = np.lexsort((lots, classes))
    ranks = np.empty(len(split))
    ranks[order] = np.arange(len(split)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    whole = {"train": RARE_SHARE * count / len(sizes), "validation": RARE_ROWS, "test": 0}[name]
    is_rare = sizes * count / len(split) < whole
    # A row's turn is its rank as a share of its class.
    turns = np.where(is_rare[classes] & (ranks < whole), ranks / max(whole, 1) - 1, ranks / sizes[classes])
    if keeps_groups:
        has_group = np.any([np.not_equal(column, np.array(None)) for column in split.sensitive.values()], axis=0)
        turns -= has_group * (2 * np.sum(has_group) <= count)
    for column in split.labels.reshape(len(split), -1).T:  # no class or label may vanish
        turns[order[np.unique(column[order], return_index=True)[1]]] = -np.inf
    return np.sort(np.argsort(turns, kind="stable")[: max(count, np.isinf(turns).sum())])
