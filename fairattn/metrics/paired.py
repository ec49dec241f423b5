"""A 95% interval for the difference between two methods that were tested on the same rows.

Two things vary: which rows were drawn for the test, measured by resampling the same rows for both methods, and the
seed. Their variances add, and Student's t allows for how few seeds there are.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

RESAMPLES = 1000
_BLOCK = 50
FIGURES = ("accuracy", "worst_group_accuracy", "demographic_parity", "equal_opportunity", "equalized_odds")


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float

    @property
    def within_noise(self) -> bool:
        return self.low <= 0 <= self.high


def weighted_figures(
    weights: np.ndarray,
    labels: np.ndarray,
    predictions: np.ndarray,
    groups: np.ndarray,
    classes: int,
    positive: int | None,
) -> np.ndarray:
    """FIGURES for each row of `weights`, which says how often each test row counts. NaN where undefined."""
    group_count = max(1, int(groups.max()) + 1)

    def count(columns: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(chosen & (groups >= 0))
        places = (rows, groups[rows] * classes + columns[rows])
        members = sparse.csr_array((np.ones(len(rows)), places), shape=(len(labels), group_count * classes))
        return (weights @ members).reshape(len(weights), group_count, classes)

    is_correct, every = labels == predictions, np.ones(len(labels), dtype=bool)
    cases, correct, predicted = count(labels, every), count(labels, is_correct), count(predictions, every)
    sizes, wanted = cases.sum(2, keepdims=True), slice(None) if positive is None else [positive]

    def gap(hits: np.ndarray, total: np.ndarray) -> np.ndarray:
        rates = (hits / total)[:, :, wanted]
        return np.where(np.isfinite(rates).sum(1) > 1, np.nanmax(rates, 1) - np.nanmin(rates, 1), np.nan)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # 0 / 0 is the NaN that is wanted
        true_gap, false_gap = gap(correct, cases), gap(predicted - correct, sizes - cases)
        gaps = [np.nanmax(part, 1) for part in (gap(predicted, sizes), true_gap, (true_gap + false_gap) / 2)]
        return np.stack([weights @ is_correct / weights.sum(1), np.nanmin(correct / cases, (1, 2)), *gaps], axis=1)


def paired_differences(
    labels: np.ndarray,
    groups: np.ndarray,
    method: Mapping[int, np.ndarray],
    reference: Mapping[int, np.ndarray],
    classes: int,
    positive: int | None,
    resamples: int = RESAMPLES,
) -> dict[str, Difference | None]:
    """`method` minus `reference`, each a mean over its seeds' predictions."""
    # Rows that agree in everything are interchangeable, so resampling the kinds of row is the same and far quicker.
    table = np.stack([labels, groups, *method.values(), *reference.values()], axis=1)
    kinds, counts = np.unique(table, axis=0, return_counts=True)

    def figures(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        runs = np.stack(
            [weighted_figures(weights, kinds[:, 0], p, kinds[:, 1], classes, positive) for p in kinds.T[2:]]
        )
        return runs[: len(method)], runs[len(method) :]

    random, draws = np.random.default_rng(0), []
    for _ in range(max(1, resamples // _BLOCK)):
        mine, theirs = figures(random.multinomial(len(labels), counts / len(labels), _BLOCK).astype(float))
        draws.append(mine.mean(0) - theirs.mean(0))
    mine, theirs = (runs[:, 0] for runs in figures(counts[None].astype(float)))
    samples = [mine - theirs] if list(method) == list(reference) else [mine, theirs]

    differences: dict[str, Difference | None] = {}
    for place, name in enumerate(FIGURES):
        value, resampled = mine[:, place].mean() - theirs[:, place].mean(), np.concatenate(draws)[:, place]
        if np.isnan(value):
            differences[name] = None
            continue
        by_seed = [(part[:, place].var(ddof=1) / len(part), len(part) - 1) for part in samples if len(part) > 1]
        variance = np.nanvar(resampled) + sum(part for part, _ in by_seed)
        uncertainty = sum(part**2 / freedom for part, freedom in by_seed)
        freedom = min(variance**2 / uncertainty, 1e6) if uncertainty > 0 else 1e6  # Welch and Satterthwaite
        margin = stdtrit(freedom, 0.975) * np.sqrt(variance)
        differences[name] = Difference(float(value), max(-1.0, float(value - margin)), min(1.0, float(value + margin)))
    return differences
