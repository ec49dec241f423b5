"""Scoring a model on the validation split."""

import numpy as np

from fairattn.data.splits import Split
from fairattn.metrics.columns import encode_groups


def true_cells(split: Split, class_count: int) -> np.ndarray | None:
    """A number for each row's (group, class), -1 where the row has no group. None if the split has no groups."""
    groups, names = encode_groups(split.sensitive, len(split))
    return np.where(groups >= 0, groups * class_count + split.labels, -1) if names else None


def worst_accuracy(correct: np.ndarray, cells: np.ndarray) -> float:
    known = cells >= 0
    sizes, hits = np.bincount(cells[known]), np.bincount(cells[known], correct[known])
    return float((hits[sizes > 0] / sizes[sizes > 0]).min())


def scores(
    predictions: np.ndarray, labels: np.ndarray, inferred: np.ndarray | None = None, true: np.ndarray | None = None
) -> dict[str, float]:
    correct = predictions == labels
    partitions = {"worst_class": labels, "worst_inferred_group": inferred, "worst_group": true}
    worst = {name: worst_accuracy(correct, cells) for name, cells in partitions.items() if cells is not None}
    return {"accuracy": float(correct.mean()), **worst}
