"""The cells, each one group's rows of one class, whose noise would hide what all the others show."""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from fairattn.metrics.intervals import ALPHA

FEWEST_UNITS = 20


def too_small(
    groups: np.ndarray, labels: np.ndarray, units: np.ndarray | None, right: np.ndarray
) -> dict[tuple[int, int], int]:
    """Their units, by group and class. A cell stays if the first model is surely `right` less often than another."""
    shape, known = (groups.max() + 1, labels.max() + 1), groups >= 0
    cells = groups[known] * shape[1] + labels[known]
    owners = np.arange(len(cells)) if units is None else units[known]
    members, keys = pd.factorize(owners.astype(np.int64) * shape[0] * shape[1] + cells)  # a unit within a cell

    def count(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(keys[chosen] % (shape[0] * shape[1]), minlength=shape[0] * shape[1]).reshape(shape)

    gains = [np.bincount(members, (1 * right[0] - rival)[known]) for rival in right[1:]]
    sizes = count(np.ones(len(keys), bool))
    won, lost = np.array([count(gain > 0) for gain in gains]), np.array([count(gain < 0) for gain in gains])
    spare = np.argwhere(spare_cells(sizes, won, lost)).tolist()
    return {(group, label): int(sizes[group, label]) for group, label in spare}


def spare_cells(sizes: np.ndarray, won: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """From the units in each cell (groups, classes), and for each rival those that the model won and lost."""
    shows_harm = (bdtr(won, (won + lost).astype(int), 0.5) < ALPHA / 2).any(0)
    # A class keeps two groups to compare, unless all its cells are small and two other classes can be judged.
    largest, second = sizes.max(0), np.sort(sizes, axis=0)[-2:][0]
    second = np.where(second > 0, second, largest)
    is_rare_class = (largest < FEWEST_UNITS) & ((np.sum(sizes >= FEWEST_UNITS, axis=0) >= 2).sum() >= 2)
    is_spare = (sizes < second / 2) | (second >= FEWEST_UNITS) | is_rare_class
    return (sizes > 0) & (sizes < FEWEST_UNITS) & is_spare & ~shows_harm
