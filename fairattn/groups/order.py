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

    Equally distant rows go by their features, and equal rows by their class's summed distance and the `columns`.
    """
    standardize, distances, sums = Standardizer.of(features), [], []
    mixture = np.random.default_rng(0).random(features.shape[1])
    for start in range(0, len(features), _BLOCK):
        block = (features[start : start + _BLOCK] - standardize.mean) * standardize.scale
        distances.append(np.einsum("ij,ij->i", block, block))
        sums.append(np.einsum("ij,j->i", block, mixture))
    # Rounded, so that a tie stays one in whatever order the sums were taken.
    distance, mixed = np.concatenate(distances).round(8), np.concatenate(sums).round(8)
    return np.lexsort([*reversed(columns), labels, np.bincount(labels, distance).round(4)[labels], mixed, distance])
