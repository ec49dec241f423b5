"""How often the paired interval misses a true difference, or finds one: python -m benchmarks.false_alarms [DRAWS]."""

import sys
from collections.abc import Callable
from itertools import product

import numpy as np

from benchmarks.record import store
from fairattn.metrics.paired import ALL_FIGURES, paired_differences

DRAWS = 400
GROUPS = (2, 8, 16)
# Rows in each (group, class). "mixed" runs from 20 to 2,000 within one table.
CELLS: dict[str, Callable[[int], np.ndarray]] = {
    "20": lambda groups: np.full((groups, 2), 20),
    "150": lambda groups: np.full((groups, 2), 150),
    "2,000": lambda groups: np.full((groups, 2), 2000),
    "mixed": lambda groups: np.geomspace(20, 2000, 2 * groups).round().astype(int).reshape(groups, 2),
}


def _one_weak_group(groups: int) -> np.ndarray:
    return np.array([[0.1, 0.4]] + [[0.1, 0.1]] * (groups - 1))


# Each model's error rate in each (group, class), and the share of rows on which the two have the same luck.
MODELS: dict[str, Callable[[int], tuple[np.ndarray | float, np.ndarray | float, float]]] = {
    "both err on 15%": lambda groups: (0.15, 0.15, 0),
    "both err on 15%, mostly the same rows": lambda groups: (0.15, 0.15, 0.9),
    "25% against 8%": lambda groups: (0.25, 0.08, 0),
    "40% against 1%": lambda groups: (0.4, 0.01, 0),
    "both fail one group": lambda groups: (_one_weak_group(groups), _one_weak_group(groups), 0.5),
    "each fails another group": lambda groups: (_one_weak_group(groups), _one_weak_group(groups)[::-1], 0),
    "one fails a group, one errs on 40% of all": lambda groups: (0.4, _one_weak_group(groups)[::-1], 0),
}


def true_figures(errors: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """ALL_FIGURES of a model with these error rates, by their definitions."""
    right, sizes = (1 - errors) * cells, cells.sum(1)
    false_gap, true_gap = np.ptp(errors, axis=0)
    figures = {
        "accuracy": right.sum() / cells.sum(),
        "worst_class_accuracy": (right.sum(0) / cells.sum(0)).min(),
        "worst_group_accuracy": 1 - errors.max(),
        "demographic_parity": np.ptp((right[:, 1] + cells[:, 0] - right[:, 0]) / sizes),
        "equal_opportunity": true_gap,
        "equalized_odds": (true_gap + false_gap) / 2,
        "equalized_odds_max": max(true_gap, false_gap),
        "accuracy_gap": np.ptp(right.sum(1) / sizes),
    }
    return np.array([figures[name] for name in ALL_FIGURES])


def intervals(
    cells: np.ndarray, first: np.ndarray | float, second: np.ndarray | float, shared: float, draws: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true differences, and each draw's lower and upper bounds. Each draw has test rows of its own."""
    random, errors = np.random.default_rng(0), [np.broadcast_to(rates, cells.shape) for rates in (first, second)]
    bounds = []
    for _ in range(draws):
        groups, labels = np.divmod(random.choice(cells.size, cells.sum(), p=cells.ravel() / cells.sum()), 2)
        luck, own, is_shared = random.random((3, len(labels)))
        lucks = (luck, np.where(is_shared < shared, luck, own))
        mine, theirs = ({0: labels ^ (part < rates[groups, labels])} for part, rates in zip(lucks, errors, strict=True))
        found = paired_differences(labels, groups, mine, theirs, 2, 1, figures=ALL_FIGURES).values()
        bounds.append([(-1, 1) if part is None else (part.low, part.high) for part in found])
    low, high = np.moveaxis(bounds, -1, 0)
    return true_figures(errors[0], cells) - true_figures(errors[1], cells), low, high


def miss_rates(models: str, groups: int, cells: str, draws: int) -> dict[str, float]:
    """Where the true difference is 0, a miss is a false alarm."""
    truth, low, high = intervals(CELLS[cells](groups), *MODELS[models](groups), draws)
    return dict(zip(ALL_FIGURES, ((low > truth + 1e-12) | (high < truth - 1e-12)).mean(0).tolist(), strict=True))


def power(gain: float, draws: int) -> dict[str, float]:
    """On the cells of our Blond_Hair test split, where one model finds 88% of blond men and the other `gain` fewer."""
    cells = np.array([[2342, 689], [2118, 50]])
    fair, plain = np.array([[0.1, 0.08], [0.08, 0.12]]), np.array([[0.04, 0.12], [0.01, 0.12 + gain]])
    _, low, high = intervals(cells, fair, plain, 0.8, draws)
    worst, odds = map(ALL_FIGURES.index, ("worst_group_accuracy", "equalized_odds"))
    return {"worst_group_accuracy": (low[:, worst] > 0).mean(), "equalized_odds": (high[:, odds] < 0).mean()}


def main(draws: int) -> None:
    settings = []
    for models, groups, cells in product(MODELS, GROUPS, CELLS):
        settings.append({"models": models, "groups": groups, "cells": cells})
        settings[-1]["misses"] = misses = miss_rates(models, groups, cells, draws)
        print(models, groups, cells, *(f"{rate:.3f}" for rate in misses.values()), flush=True)
    found = [{"gain": gain, "found": power(gain, draws)} for gain in (0.1, 0.2, 0.3, 0.4, 0.5)]
    store("false-alarms", {"draws": draws, "settings": settings, "power": found})


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else DRAWS)
