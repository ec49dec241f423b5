"""From a trained last layer and rows as arrays to the three layers that a verdict compares, for classes or labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fairattn.groups.engine.directions import Directions, main_factors, no_factors
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record, fairer_head, matched_head
from fairattn.groups.inference import InferredGroups, cues_of, infer_quietly
from fairattn.groups.linear import Linear, stacked
from fairattn.groups.windows import Windows

FEWEST_TO_CORRECT = 20
ROLES = ("candidate", "matched", "plain")
Columns = Mapping[str, np.ndarray]
Layers = dict[str, Linear]  # by role
Storing = Callable[[Linear], Linear]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as a pretrained encoder sees them. Their groups are None where they are not known."""

    features: np.ndarray
    labels: np.ndarray
    known: Columns = field(default_factory=dict)
    guessed: Columns = field(default_factory=dict)

    def of_label(self, label: int) -> "Sample":
        """The rows of which it is known."""
        rows = slice(None) if (is_known := self.labels[:, label] >= 0).all() else is_known
        known, guessed = ({name: column[rows] for name, column in kind.items()} for kind in (self.known, self.guessed))
        return Sample(self.features[rows], self.labels[rows, label].astype(int), known, guessed)

    def groups_like(self, other: "Sample") -> dict[str, np.ndarray] | None:
        """With every column that either has."""
        return (
            dict.fromkeys([*other.known, *other.guessed], np.full(len(self.labels), None))
            | {**self.known, **self.guessed}
            or None
        )


def groups_in(train: Sample, validation: Sample, seed: int) -> InferredGroups:
    """Where only validation rows have group labels, those join the search."""
    if train.known or not validation.known:
        return infer_quietly(train.features, train.labels, train.groups_like(train), seed)
    extra, size = np.any(list(map(pd.notna, validation.known.values())), 0), len(train.labels)
    own, theirs = train.groups_like(validation) or {}, validation.groups_like(train) or {}
    values = {name: np.append(column, theirs[name][extra]) for name, column in own.items()}
    both = np.vstack([train.features, validation.features[extra]]), np.append(train.labels, validation.labels[extra])
    found = infer_quietly(*both, values, seed)
    return replace(found, ids=found.ids[:size], weights=found.weights[:size])


def directions_in(train: Sample, validation: Sample, seed: int) -> tuple[Directions, InferredGroups | None]:
    if min(len(np.unique(part.labels)) for part in (train, validation)) < 2:
        return Directions(no_factors(train.features.shape[1])), None
    groups = groups_in(train, validation, seed)
    # A class that the sample lacks has no shortcut of its own.
    labels = np.where(np.isin(validation.labels, train.labels), validation.labels, train.labels[0])
    cues = cues_of(groups, validation.features, labels, validation.groups_like(train))
    return Directions(main_factors(train.features, train.labels), cues), groups


def directions_of_label(train: Sample, validation: Sample, seed: int) -> Directions:
    """A correction that is measured on the few rows of a rare label is noise, so that one gets only its threshold."""
    if np.bincount(validation.labels, minlength=2).min() < FEWEST_TO_CORRECT:
        return Directions(no_factors(train.features.shape[1]))
    return directions_in(train, validation, seed)[0]


def fairer_pooled_head(
    plain: Linear,
    inputs: Windows,
    labels: np.ndarray,
    directions: Directions,
    goal: Goal,
    as_stored: Storing,
    least_accuracy: float | None = None,
) -> tuple[Linear, Record]:
    """A corrected layer may find other windows telling than the plain one does, so it is set again on those."""
    if least_accuracy is None:
        least_accuracy = goal.least_accuracy(plain(inputs.under(plain)), labels)
    head = plain
    for _ in range(1 if inputs.are_single or inputs.pooling.rule == "mean" else 2):
        head, record = fairer_head(
            plain, inputs.under(head), labels, directions, goal, least_accuracy=least_accuracy, as_stored=as_stored
        )
    return head, record


def layers_for(
    plain: Linear, inputs: Windows, labels: np.ndarray, directions: Directions, goal: Goal, as_stored: Storing
) -> tuple[Layers, Record]:
    if not len(labels):
        return dict.fromkeys(ROLES, plain), Record(0, 0.0, (), unchanged="No validation row has this label.")
    (candidate, record), matched = fairer_pooled_head(plain, inputs, labels, directions, goal, as_stored), plain
    if not record.unchanged:
        predictions = candidate(inputs.under(candidate)).argmax(1)
        matched = as_stored(matched_head(plain, inputs.under(plain), labels, predictions, goal))
    return dict(zip(ROLES, (candidate, matched, plain), strict=True)), record


def as_two_classes(labels: Linear, label: int = 0) -> Linear:
    return Linear(np.outer([-0.5, 0.5], labels.weight[label]), np.multiply([-0.5, 0.5], labels.bias[label]))


def as_one_label(classes: Linear) -> Linear:
    return Linear(np.diff(classes.weight, axis=0), np.diff(classes.bias))


def layers_by_label(
    plain: Linear,
    inputs: Windows,
    labels: np.ndarray,
    directions: Callable[[int], Directions],
    goal: Goal,
    as_stored: Storing,
) -> tuple[Layers, list[Record]]:
    """The engine once for each label, on the rows of which that is known."""
    found = []

    def stored(layer: Linear) -> Linear:
        return as_two_classes(as_stored(as_one_label(layer)))

    for label, states in enumerate(labels.T):
        rows, own = np.flatnonzero(states >= 0), directions(label)
        own = replace(own, mentions=[groups[rows] for groups in own.mentions])
        found.append(
            layers_for(as_two_classes(plain, label), inputs[rows], states[rows].astype(int), own, goal, stored)
        )
    layers = {role: stacked([as_one_label(own[role]) for own, _ in found]) for role in ROLES}
    return layers, [record for _, record in found]


def mixed(layers: Layers, roles: Sequence[str]) -> Linear:
    """With each label's row from the layer of its role."""
    return stacked([Linear(layers[role].weight[[n]], layers[role].bias[[n]]) for n, role in enumerate(roles)])
