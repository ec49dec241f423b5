"""The audit of predicted classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairattn.metrics.figures import Counts, Findings, class_gaps, group_figures, root_mean_square
from fairattn.metrics.intervals import Estimate, lowest_rate, rate_bounds, rate_gap, rate_ratio
from fairattn.metrics.results import Cell, ClassGap


def overall_figures(counts: Counts) -> dict[str, Estimate | None]:
    return {
        "accuracy": lowest_rate(counts.correct.sum(1), counts.sizes),
        "worst_class_accuracy": lowest_rate(counts.correct, counts.cases),
    }


def between_groups(
    rows: Counts, worth: np.ndarray, classes: list[Any], positive: int | None, groupings: int
) -> Findings:
    """For one grouping. The figures' intervals hold for all `groupings` at once."""
    counts = rows.scaled(worth)
    sizes, rates = counts.sizes, groupings * len(counts.sizes)
    figures = {
        **group_figures(counts, list(range(len(classes))) if positive is None else [positive], groupings),
        "accuracy_gap": rate_gap(counts.correct.sum(1), sizes, rates),
        "tpr_gap_rms": root_mean_square(class_gaps(counts, groupings)),
        "selection_rate_ratio": None if positive is None else rate_ratio(counts.predicted[:, positive], sizes, rates),
    }
    fractions = {"accuracy": (counts.correct.sum(1), sizes)}
    if positive is not None:
        predicted, correct, cases = (part[:, positive] for part in (counts.predicted, counts.correct, counts.cases))
        fractions |= {
            "selection_rate": (predicted, sizes),
            "true_positive_rate": (correct, cases),
            "false_positive_rate": (predicted - correct, sizes - cases),
            "false_negative_rate": (cases - correct, cases),
            "precision": (correct, predicted),
        }
    estimates = {name: each_rate(*pair) for name, pair in fractions.items()}
    details: dict[str, list[Any]] = {"classes": [cells(rows, row, classes, each) for row, each in enumerate(worth)]}
    if positive is not None:
        selected = details["positive_rate"] = [rate and rate.value for rate in estimates["selection_rate"]]
        if figures["selection_rate_ratio"]:
            highest = max(filter(None, selected))
            details["selection_rate_ratio"] = [rate and rate / highest for rate in selected]
    return Findings(figures, estimates, details)


def each_rate(hits: np.ndarray, cases: np.ndarray) -> list[Estimate | None]:
    columns = (part.tolist() for part in (hits, cases, *rate_bounds(hits, cases)))
    return [Estimate(found / n, low, high) if n else None for found, n, low, high in zip(*columns, strict=True)]


def cells(counts: Counts, row: int, classes: list[Any], worth: float) -> tuple[Cell, ...]:
    present = np.flatnonzero(counts.cases[row])
    cases, correct = counts.cases[row, present], counts.correct[row, present]
    bounds = rate_bounds(correct * worth, cases * worth)
    return tuple(
        Cell(classes[label], int(n), float(hits / n), (float(low), float(high)))
        for label, n, hits, low, high in zip(present, cases, correct, *bounds, strict=True)
    )


def named_class_gaps(counts: Counts, classes: list[Any], names: list[str], groupings: int) -> Iterator[ClassGap]:
    for place, gap in enumerate(class_gaps(counts, groupings)):
        if gap:
            present = np.flatnonzero(counts.cases[:, place])
            order = present[np.argsort(counts.correct[present, place] / counts.cases[present, place], kind="stable")]
            yield ClassGap(classes[place], gap.value, gap.interval, names[order[-1]], names[order[0]])
