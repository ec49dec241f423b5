"""What a model should be blind to: the main factors of a pretrained encoder's features, and each known shortcut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fairattn.groups.engine.blindness import Insertions
from fairattn.groups.engine.thresholds import class_means
from fairattn.groups.linear import Linear, Standardizer, principal_components, ridge_regression

FACTORS, MOST_ROWS = 8, 12_000
ABOVE_NOISE = 1.5  # the least variance of a factor, in multiples of the largest that noise would give
RIDGE = 0.1


@dataclass(frozen=True, eq=False)
class Shortcut:
    """One shortcut: its direction in the features, and the groups that it makes."""

    directions: Linear
    groups: np.ndarray  # of the held-out rows; with the class, they say who follows it and who does not
    # Named by the user, so that it is real whatever it costs; clear clusters; or what a biased model gets wrong.
    source: Literal["labels", "clusters", "errors"]

    @classmethod
    def of_misses(cls, logits: Linear, is_missed: np.ndarray, labels: np.ndarray) -> "Shortcut":
        """From a model that knows only the shortcut. With two classes, its answer is a group that runs through both."""
        return cls(logits, is_missed ^ labels if len(logits.bias) == 2 else is_missed.astype(int), "errors")


@dataclass(frozen=True, eq=False)
class Directions:
    """All maps read the same features."""

    factors: Linear  # largest first
    shortcuts: Sequence[Shortcut] = ()
    insertions: Insertions | None = None
    mentions: Sequence[np.ndarray] = ()  # of the held-out rows: further groups to judge by

    def after(self, first: Linear) -> "Directions":
        shortcuts = [replace(shortcut, directions=shortcut.directions.after(first)) for shortcut in self.shortcuts]
        return replace(self, factors=self.factors.after(first), shortcuts=shortcuts)

    def of_rows(self, rows: np.ndarray) -> "Directions":
        """With the groups of these held-out rows."""
        shortcuts = [replace(shortcut, groups=shortcut.groups[rows]) for shortcut in self.shortcuts]
        return replace(self, shortcuts=shortcuts, mentions=[groups[rows] for groups in self.mentions])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.hstack([self.factors(features), *(shortcut.directions(features) for shortcut in self.shortcuts)])

    def read_from(self, inputs: np.ndarray, features: np.ndarray) -> "Directions":
        """The directions as far as a last layer's `inputs` show them, from rows that also have the `features`."""
        if not (values := self(features)).shape[1]:
            return Directions(no_factors(inputs.shape[1]))
        reader = ridge_regression(inputs, values, RIDGE)
        ends = np.cumsum([len(self.factors.bias), *(len(shortcut.directions.bias) for shortcut in self.shortcuts)])[:-1]
        factors, *maps = map(Linear, np.split(reader.weight, ends), np.split(reader.bias, ends))
        return Directions(
            factors, [replace(shortcut, directions=read) for shortcut, read in zip(self.shortcuts, maps, strict=True)]
        )


def no_factors(width: int) -> Linear:
    return Linear(np.zeros((0, width)), np.zeros(0))


def main_factors(features: np.ndarray, labels: np.ndarray, order: np.ndarray | None = None) -> Linear:
    """The directions in which rows of one class differ most. For faces, they are things like sex, age and pose."""
    rows = np.linspace(0, len(labels) - 1, min(len(labels), MOST_ROWS)).astype(int)
    rows = rows if order is None or len(rows) == len(labels) else order[rows]
    sample = features if len(rows) == len(labels) else features[rows]
    standardize = Standardizer.of(sample)
    within = standardize(sample)
    for label in np.unique(labels[rows]):
        members = labels[rows] == label
        np.subtract(within, (members / members.sum()).astype(np.float32) @ within, out=within, where=members[:, None])
    components = principal_components(within, FACTORS)
    noise = (1 + np.sqrt(within.shape[1] / len(within))) ** 2  # Marchenko and Pastur's largest eigenvalue
    stands_out = components(within).var(0) > ABOVE_NOISE * noise
    return standardize.folded(Linear(components.weight[stands_out], components.bias[stands_out]))


def explained_by(values: np.ndarray, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Linear:
    """The part of the logits that goes with the `values` within each class, as a map from the values."""
    roots = np.sqrt(weights)[:, None]
    inputs, targets = ((part - class_means(part, labels)[labels]) * roots for part in (values, logits))
    weight = np.linalg.lstsq(inputs, targets, rcond=1e-5)[0].T
    return Linear(weight, -weight @ values.mean(0))
