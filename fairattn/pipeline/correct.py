"""The one driver of the engine: from a trained last layer to the three layers that a verdict compares.

All here is arrays. `fairer_head` takes the directions out and sets the corrected model's threshold, and `matched_head`
moves the plain model's threshold to the same place.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from fairattn.errors import listing
from fairattn.groups.engine.directions import Directions
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record, fairer_head, matched_head
from fairattn.groups.linear import Linear, without_bias
from fairattn.groups.targets import Target, joined, targets_in
from fairattn.groups.windows import Windows
from fairattn.pipeline.find_directions import TargetDirections
from fairattn.support.ownership import ROLES


@dataclass(frozen=True, eq=False)
class Reading:
    """What a last layer reads on some rows, by which the directions are found again in its inputs."""

    inputs: np.ndarray
    features: np.ndarray  # the pretrained encoder's, of the same rows
    on_words: tuple[np.ndarray, np.ndarray] | None = None  # inputs on the `texts` and `kept` rows of protected words


@dataclass(frozen=True, eq=False)
class LastLayer:
    """A trained model, as the engine sees it."""

    weights: Linear
    held_out: Windows  # its inputs on the validation rows
    reading: Reading | None = None  # None where it reads the features themselves
    has_bias: bool = True
    rounded: Callable[[np.ndarray], np.ndarray] = np.asarray  # as the model's files will hold its weights
    cross_validated: Sequence[np.ndarray] = ()  # by target, logits for a layer that trained on the validation rows
    row_weights: np.ndarray | None = None  # where those are a sample, how many rows of the data each stands for

    def read(self, to_take_out: TargetDirections, target: Target, rows: slice | np.ndarray) -> Directions:
        """The directions as its inputs show them. `rows` are the target's validation rows."""
        if (reading := self.reading) is None:
            return to_take_out.directions
        directions = to_take_out.directions.read_from(reading.inputs, reading.features)
        if to_take_out.words is None or reading.on_words is None:
            return directions
        return to_take_out.words.added_to(directions, *reading.on_words, reading.inputs, target, rows)

    def as_stored(self, target: Target, layer: Linear) -> Linear:
        layer = target.as_in_the_model(layer)
        layer = layer if self.has_bias else without_bias(layer, self.held_out.values)
        layer = Linear(self.rounded(layer.weight), self.rounded(layer.bias))
        return layer if target.label is None else Target(0).layer_in(layer)


@dataclass(frozen=True, eq=False)
class Correction:
    layers: Mapping[str, Linear]  # by role
    records: Sequence[Record]  # by target

    @property
    def engine(self) -> Any:
        """What a result says of it: one record, or a list with one for each label."""
        records = list(map(asdict, self.records))
        return records if len(records) > 1 else records[0]

    @property
    def is_unchanged(self) -> bool:
        return all(record.unchanged for record in self.records)

    def warnings(self, remedy: str, classes: Sequence[Any]) -> list[str]:
        """`remedy` is how this way in lets the user name the groups."""
        messages = []
        if any(record.is_held_by_doubt for record in self.records):
            messages.append(
                "A cluster in the features nearly always goes with the class. It may be a shortcut or the task itself, "
                f"so it was taken out only as far as is safe. {remedy} would allow the rest."
            )
        if strays := [classes[code] for code in self.records[0].stray_classes]:
            messages.append(
                f"The class {listing(strays)} is small, and the model finds it only at the cost of the others. So it "
                "is not balanced against them, and is seldom predicted. If it is no real class, leave its rows out. "
                "If it is worth that cost, name it with --positive."
            )
        return messages

    def shipping(self, roles: Sequence[str]) -> Linear:
        """The layer that has, for each target, the part of the role that ships."""
        if len(set(roles)) == 1:
            return self.layers[roles[0]]
        layers = [self.layers[role] for role in roles]
        weight = np.array([layer.weight[label] for label, layer in enumerate(layers)])
        return Linear(weight, np.array([layer.bias[label] for label, layer in enumerate(layers)]))


def correct(
    layer: LastLayer,
    directions: Sequence[TargetDirections],
    labels: np.ndarray,
    goal: Goal,
    plain: LastLayer | None = None,
) -> Correction:
    """`labels` are the validation rows'. Budget and opponents are those of `plain`, if that is another model."""
    targets, plain, triples, records = targets_in(labels), plain or layer, [], []
    for target, to_take_out in zip(targets, directions, strict=True):
        rows, classes = target.rows(labels), target.classes(labels)
        start, opponent = target.layer_in(layer.weights), target.layer_in(plain.weights)
        if not len(classes):
            triples.append((opponent, opponent, opponent))
            records.append(Record(0, 0.0, (), unchanged="No validation row has this label."))
            continue
        inputs, plain_inputs = layer.held_out[rows], plain.held_out[rows].under(opponent)
        logits = layer.cross_validated[target.label or 0] if layer.cross_validated else None
        weights = None if layer.row_weights is None else layer.row_weights[rows]
        least = goal.least_accuracy(opponent(plain_inputs) if logits is None else logits, classes, weights)
        read, as_stored = layer.read(to_take_out, target, rows), partial(layer.as_stored, target)
        engine = partial(fairer_head, start, logits=logits, weights=weights, least_accuracy=least, as_stored=as_stored)
        corrected, record = engine(inputs.under(start), classes, read, goal)
        if not inputs.are_averaged:  # it may score other windows of a long text highest, so it is set again on those
            corrected, record = engine(inputs.under(corrected), classes, read, goal)
        matched = opponent
        if not record.unchanged:
            predictions = corrected(inputs.under(corrected)).argmax(1)
            matched = plain.as_stored(target, matched_head(opponent, plain_inputs, classes, predictions, goal, weights))
        triples.append((corrected, matched, opponent))
        records.append(record)
    layers = [joined(targets, by_target) for by_target in zip(*triples, strict=True)]
    return Correction(dict(zip(ROLES, layers, strict=True)), records)
