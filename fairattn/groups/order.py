"""Orders that follow from the data, so that no draw or tie depends on a class's name or a row's place."""

import numpy as np

from fairattn.groups.linear import Standardizer

_BLOCK = 1024


def largest_first(labels: np.ndarray, count: int = 0) -> np.ndarray:
    """The codes of at least `count` classes, or the columns of several labels, by their rows. Ties go by first row."""
    if labels.ndim == 2:
        return np.lexsort(((labels == 1).argmax(0), -(labels == 1).sum(0)))
    sizes = np.bincount(labels, minlength=count)
    first_rows = np.zeros(len(sizes), int)
    first_rows[sizes > 0] = np.unique(labels, return_index=True)[1]
    return np.lexsort((first_rows, -sizes))


def size_ranks(cells: np.ndarray) -> np.ndarray:
    """For each row, 0 if it is of the largest cell, 1 if of the next, and so on."""
    codes = np.unique(cells, return_inverse=True)[1]
    return np.argsort(largest_first(codes))[codes]


def by_cell(rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The row numbers, cell after cell. Within a cell they keep their order."""
    return rows[np.argsort(size_ranks(cells[rows]), kind="stable")]


def by_content(features: np.ndarray, labels: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """The row numbers by distance from the mean, which neither the features' order nor their units change.

    Equally distant rows go by how far they lie towards the distant ones, and then by their features. Equal rows go by
    their class's summed distance, and then by the `columns`.
    """
    standardize = Standardizer.of(features)
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(features), _BLOCK)]

    def scaled(block: slice) -> np.ndarray:
        return (features[block] - standardize.mean) * standardize.scale

    distances = np.concatenate([np.square(scaled(block)).sum(1) for block in blocks])
    outwards = sum(distances[block] @ scaled(block) for block in blocks) / len(features)
    directions = np.c_[outwards, np.random.default_rng(0).random(features.shape[1])]
    along = np.concatenate([scaled(block) @ directions for block in blocks])
    keys = distances, *along.T, np.bincount(labels, distances)[labels] / len(labels)
    # Rounded, so that a tie stays one in whatever order the sums were taken.
    return np.lexsort([*(key.round(8) for key in keys), labels, *columns][::-1])


def in_turns(rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The row numbers, with each cell in turn giving its next one."""
    order = by_cell(rows, cells)
    ranks = size_ranks(cells[order])
    turns = np.arange(len(order)) - np.searchsorted(ranks, ranks)
    return order[np.argsort(turns, kind="stable")]


def evenly(cells: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """At most `count` row numbers, taking a random row from each cell in turn."""
    return in_turns(random.permutation(len(cells)), cells)[:count]


def dealt(rows: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold, out of `count`. The `rows` are dealt cell after cell, in their order."""
    return np.argsort(by_cell(rows, cells)) % count
