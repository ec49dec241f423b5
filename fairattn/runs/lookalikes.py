"""Test rows that look like training rows, as those of one template do. They count, and the figures come both ways."""

from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split, Splits
from fairattn.runs.split_audit import audit_model

_NOTABLE = 0.01  # a smaller difference between the two ways is not said
_FIGURES = {"accuracy": "accuracy", "worst_group_accuracy": "worst group's accuracy"}


def are_lookalikes(splits: Splits) -> np.ndarray:
    """For each test row, whether a training or validation row looks like it."""
    train, validation, test = (split.families for _, split in splits.items())
    if train is None or validation is None or test is None:
        return np.zeros(len(splits.test), bool)
    return np.isin(test, np.r_[train, validation])


def lookalike_warnings(splits: Splits, probabilities: np.ndarray, model: str = "model") -> list[str]:
    return both_ways(splits.test, are_lookalikes(splits), probabilities, list(splits.classes), splits.positive, model)


def both_ways(
    rows: Split,
    is_alike: np.ndarray,
    probabilities: np.ndarray,
    classes: list[str],
    positive: str | None,
    model: str = "model",
) -> list[str]:
    """A warning, unless the figures are the same without the rows that look like the model's own."""
    if not is_alike.any():
        return []
    start = (
        f"{is_alike.sum():,} of the {len(rows):,} test rows look like rows that the model was trained or chosen on, as "
        "those of one template do. They count, which is right if new rows will too."
    )
    fix = "If they are copies, name a column that says of what with data.split_by."
    if is_alike.all():
        return [f"{start} The figures say nothing of other inputs. {fix}"]
    others = np.flatnonzero(~is_alike)
    whole = _figures(audit_model(rows, probabilities, classes, positive))
    apart = _figures(audit_model(rows.select(others), probabilities[others], classes, positive))
    names = [name for name in whole if name in apart]
    if all(abs(whole[name] - apart[name]) < _NOTABLE for name in names):
        return []
    figures = " and ".join(f"the {_FIGURES[name]} is {apart[name]:.1%} in place of {whole[name]:.1%}" for name in names)
    return [f"{start} For the {model} on the other {len(others):,} rows, {figures}. {fix}"]


def _figures(audit: dict[str, Any]) -> dict[str, float]:
    """Of several labels, their means."""
    audits = list(audit["labels"].values()) if "labels" in audit else [audit]
    known = {name: [each[name] for each in audits if each[name] is not None] for name in _FIGURES}
    return {name: float(np.mean(values)) for name, values in known.items() if values}
