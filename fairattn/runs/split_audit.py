"""Auditing a split's predictions under the classes' and groups' own names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.data.values import as_number
from fairattn.metrics.audit import audit_quietly


def class_values(classes: Sequence[str]) -> list[Any]:
    """As an audit names them."""
    numbers = list(map(as_number, classes))
    return numbers if all(isinstance(number, int) for number in numbers) else list(classes)


def audit_split(
    split: Split,
    predictions: np.ndarray,
    classes: Sequence[str],
    positive: str | None,
    sensitive: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """`sensitive` stands in for the split's own groups."""
    names = np.array(class_values(classes), dtype=object)
    groups = (split.sensitive or None) if sensitive is None else sensitive
    chosen = None if positive is None else names[list(classes).index(positive)]
    return audit_quietly(
        names[split.labels],
        names[predictions],
        sensitive=groups,
        positive=chosen,
        known_classes=names,
        units=split.units,
        **options,
    ).to_dict()


def audit_model(
    split: Split, probabilities: np.ndarray, classes: Sequence[str], positive: str | None
) -> dict[str, Any]:
    """Where the split has a column for each label, there is an audit for each under `labels`."""
    if split.labels.shape != probabilities.shape:
        return audit_split(split, probabilities.argmax(1), classes, positive)
    audits = {name: audit for label, name in enumerate(classes) if (audit := audit_label(split, label, probabilities))}
    absent = [f"No row has the label {name!r}." for name in classes if name not in audits]
    return {"n": len(split), "labels": audits, "warnings": absent}


def audit_label(split: Split, label: int, probabilities: np.ndarray) -> dict[str, Any] | None:
    """None where no row has it."""
    rows, scores = split.of_label(label), probabilities[split.labels[:, label] >= 0, label]
    return audit_split(rows, (scores > 0.5).astype(int), ("0", "1"), "1", scores=scores) if len(rows) else None
