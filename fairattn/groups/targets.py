"""What a model decides: a row's class, or for each of several labels whether the row has it.

Each is a `Target`, with classes and a layer of its own, so that the steps treat one label and many alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairattn.groups.linear import Linear, stacked


@dataclass(frozen=True)
class Target:
    label: int | None = None  # the column of one of several labels

    def rows(self, labels: np.ndarray) -> slice | np.ndarray:
        """Those for which it is known. A slice where that is all, so that no features are copied."""
        if self.label is None or (labels[:, self.label] >= 0).all():
            return slice(None)
        return np.flatnonzero(labels[:, self.label] >= 0)

    def classes(self, labels: np.ndarray) -> np.ndarray:
        """Of its `rows`."""
        return labels if self.label is None else labels[self.rows(labels), self.label].astype(int)

    def layer_in(self, whole: Linear) -> Linear:
        """Its part of a model's last layer, with an output for each of its classes."""
        if self.label is None:
            return whole
        return Linear(np.outer([-0.5, 0.5], whole.weight[self.label]), np.multiply([-0.5, 0.5], whole.bias[self.label]))

    def as_in_the_model(self, layer: Linear) -> Linear:
        return layer if self.label is None else as_one_label(layer)


def targets_in(labels: np.ndarray) -> list[Target]:
    """`labels` are classes, or have a column for each label, with 0, 1, or -1 for unknown."""
    return [Target()] if labels.ndim == 1 else [Target(label) for label in range(labels.shape[1])]


def joined(targets: Sequence[Target], layers: Sequence[Linear]) -> Linear:
    """A model's last layer, from each target's."""
    return stacked([target.as_in_the_model(layer) for target, layer in zip(targets, layers, strict=True)])


def as_one_label(classes: Linear) -> Linear:
    return Linear(np.diff(classes.weight, axis=0), np.diff(classes.bias))
