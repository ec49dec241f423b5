"""Labelled rows for a model that is already trained, with their classes as it spells and numbers them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairattn.data.splits.assemble import as_split
from fairattn.data.splits.labels import class_named
from fairattn.data.splits.parts import Part, Split, Splits
from fairattn.errors import FairattnError, listing


def spelled_as(part: Part, classes: Sequence[str]) -> Part:
    spelled = {label: class_named(label, classes) or label for label in set(part.labels)}
    return replace(part, labels=np.array([spelled[label] for label in part.labels], dtype=object))


def as_the_models(part: Part, label_names: Sequence[str], classes: Sequence[str]) -> Split:
    """With the model's class numbers, or its column for each label."""
    if label_names:
        return _with_columns(as_split(part, []), label_names, classes)
    part = spelled_as(part, classes)
    if unknown := set(part.labels) - set(classes):
        raise FairattnError(f"The data now have other classes, {listing(sorted(unknown))}. Point data.root at the old.")
    return as_split(part, list(classes))


def check_same_kind(data_are_multi_label: bool, model_is_multi_label: bool) -> None:
    if data_are_multi_label and not model_is_multi_label:
        raise FairattnError(
            "The data have several labels to a row, and the model picks one class. Name one column of classes with "
            "--target, or keep each cell as one class with data.separator=false."
        )
    if model_is_multi_label and not data_are_multi_label:
        raise FairattnError(
            "The model gives several labels to a row, and the data have one class. Name a column of 0 and 1 for each "
            "label with --target, or say how a cell lists them, as in data.separator=';'."
        )


def _with_columns(split: Split, names: Sequence[str], wanted: Sequence[str]) -> Split:
    """A label that the data lack is unknown on every row."""
    places = {class_named(name, wanted): place for place, name in enumerate(names)}
    labels = np.c_[split.labels, np.full(len(split), -1, np.int8)]
    return replace(split, labels=labels[:, [places.get(name, -1) for name in wanted]])


def in_the_models_order(splits: Splits, classes: Sequence[str]) -> Splits:
    """With the classes spelled and numbered as the model has them. Splits with other classes are given back as is."""
    names = [class_named(name, classes) for name in splits.classes]
    if splits.is_multi_label and None not in names:
        moved: dict[str, Any] = {name: _with_columns(split, splits.classes, classes) for name, split in splits.items()}
        return replace(splits, **moved, classes=tuple(classes))
    if len(names) != len(classes) or set(names) != set(classes):
        return splits
    codes = np.array([list(classes).index(str(name)) for name in names])
    renumbered: dict[str, Any] = {name: replace(split, labels=codes[split.labels]) for name, split in splits.items()}
    positive = splits.positive and class_named(splits.positive, classes)
    return replace(splits, **renumbered, classes=tuple(classes), positive=positive)
