"""Auditing a split's predictions under the classes' and groups' own names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.data.values import as_number
from fairattn.metrics.audit import audit_quietly


def audit_split(
    split: Split, predictions: np.ndarray, classes: Sequence[str], positive: str | None, sensitive: Any = None
) -> dict[str, Any]:
    """`sensitive` stands in for the split's own groups."""
    names = np.array(classes, dtype=object)
    if all(isinstance(as_number(name), int) for name in classes):
        names = np.array([as_number(name) for name in classes], dtype=object)
    groups = (split.sensitive or None) if sensitive is None else sensitive
    chosen = None if positive is None else names[list(classes).index(positive)]
    return audit_quietly(
        names[split.labels],
        names[predictions],
        sensitive=groups,
        positive=chosen,
        known_classes=names,
        units=split.units,
    ).to_dict()
