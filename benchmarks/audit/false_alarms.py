"""How often the paired interval misses a true difference, or finds one: make false-alarms DATA=DIR."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.record import run_parts
from benchmarks.verdicts import outcome_on, rows_from
from fairattn.metrics.intervals import Estimate
from fairattn.metrics.uncertainty.paired import ALL_FIGURES, paired_differences

DRAWS, MORE_DRAWS = 400, 2000
DOUBTFUL = 0.06
GROUPS = (2, 8, 16)
UNIT_SIZES = {"2": (2, 2), "5": (5, 5), "20": (20, 20), "2 to 20": (2, 20)}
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


def setting(models: str, groups: int, cells: str) -> dict[str, Any]:
    """Among so many settings, chance alone puts some near the limit. Those go on to more draws, the first included."""
    draws, misses = DRAWS, miss_rates(models, groups, cells, DRAWS)
    if max(misses.values()) > DOUBTFUL:
        draws, misses = MORE_DRAWS, miss_rates(models, groups, cells, MORE_DRAWS)
    return {"models": models, "groups": groups, "cells": cells, "draws": draws, "misses": misses}


def dependent_rows(sizes: str, shared: float, units: int, draws: int = DRAWS) -> dict[str, Any]:
    """Equally good models, on units that have a group and a class. A row has its unit's luck with chance `shared`."""
    random, alarms = np.random.default_rng(0), []
    for _ in range(draws):
        unit = np.repeat(np.arange(units), random.integers(*UNIT_SIZES[sizes], units, endpoint=True))
        labels, groups = random.integers(2, size=(2, units))[:, unit]
        luck = np.where(
            random.random((3, len(unit))) < shared, random.random((3, units))[:, unit], random.random((3, len(unit)))
        )
        mine, matched, plain = labels ^ (luck < 0.25)
        found = [
            paired_differences(labels, groups, {0: mine}, {0: plain}, 2, 1, figures=ALL_FIGURES, units=by)
            for by in (unit, None)
        ]
        said = outcome_on(rows_from(labels, groups, (mine, matched, plain), unit))
        misses = [[part is not None and not part.within_noise for part in each.values()] for each in found]
        alarms.append([*misses, [said == "fairer"] * len(ALL_FIGURES)])
    by_units, by_rows, fairer = np.mean(alarms, axis=0).max(1).tolist()
    return {"sizes": sizes, "shared": shared, "units": units, "paired": by_units, "by_rows": by_rows, "fairer": fairer}


def blond_hair() -> dict[str, Any]:
    """Real predictions: a logistic head that weighs the four cells equally, minus a plain one."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.utils.class_weight import compute_sample_weight

    from benchmarks.suite.tasks import Task, columns_of, features_of

    task, features = Task("celeba", "Blond_Hair", "Male"), features_of("celeba")
    (labels, groups), (test_labels, test_groups) = (
        (classes, np.unique(attribute, return_inverse=True)[1])
        for classes, attribute in (columns_of(task, split) for split in ("train", "test"))
    )
    fair, plain = (
        LogisticRegression(C=0.001, max_iter=1000).fit(features["train"], labels, weights).predict(features["test"])
        for weights in (compute_sample_weight("balanced", 2 * labels + groups), None)
    )

    def compare(rows: np.ndarray) -> dict[str, Any]:
        return paired_differences(test_labels[rows], test_groups[rows], {0: fair[rows]}, {0: plain[rows]}, 2, 1)

    resamples = list(map(compare, np.random.default_rng(0).integers(len(plain), size=(DRAWS, len(plain)))))
    return {
        name: asdict(whole) | {"found": np.mean([_has_sign(part[name], whole.value) for part in resamples])}
        for name, whole in compare(np.arange(len(plain))).items()
    }


def _has_sign(difference: Estimate, value: float) -> bool:
    return difference.low > 0 if value > 0 else difference.high < 0


PARTS: dict[str, Callable[[], Any]] = {
    **{f"setting-{n}": partial(setting, *choice) for n, choice in enumerate(product(MODELS, GROUPS, CELLS))},
    **{
        f"units-{n}": partial(dependent_rows, *choice)
        for n, choice in enumerate(product(UNIT_SIZES, (0.5, 1), (40, 200)))
    },
    "power": lambda: [{"gain": gain, "found": power(gain, DRAWS)} for gain in (0.1, 0.2, 0.3, 0.4, 0.5)],
    "blond-hair": blond_hair,
}

if __name__ == "__main__":
    run_parts("false-alarms", PARTS)
