"""Labelled rows for a model that is already trained: which of them count, and as which of its classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from fairattn.data.config import DataConfig
from fairattn.data.loading import read_parts
from fairattn.data.splits.assemble import (
    as_split,
    chosen_classes,
    limited,
    of_classes,
    usable_rows,
    without_broken_images,
)
from fairattn.data.splits.label_sets import with_label_sets
from fairattn.data.splits.labels import are_withheld, check_one_row_each, class_named, unify_parts
from fairattn.data.splits.linking import finds_units, linked
from fairattn.data.splits.parts import SPLITS, Part, Rows, Split, Splits
from fairattn.data.splits.split_column import as_marked
from fairattn.errors import FairattnError, listing, warn
from fairattn.runs.seen_rows import SeenRows
from fairattn.support.console import note


class TrainedModel(Protocol):
    title: str
    classes: list[str]
    is_multi_label: bool


def held_out_rows(config: DataConfig, model: TrainedModel, seen: SeenRows | None) -> Split:
    """The last split that the data have, less the rows that the model has `seen`."""
    dropped, classes = Counter[str](), model.classes
    parts, labels = with_label_sets(read_parts(config), config)
    check_same_kind(bool(labels), model.is_multi_label)
    part = _audited_part(as_marked(parts, config, dropped), config, classes)
    if not labels:
        check_one_row_each(part, config)
    part = usable_rows(part, "given", dropped)
    part = part if seen is None else seen.left_out_of({"test": part}, config, dropped)["test"]
    part = _spelled_as(part, classes)
    kept = of_classes(part, chosen_classes([*classes, *set(part.labels)], config), dropped)
    if len(kept) < len(part):
        note(f"{len(part) - len(kept):,} rows are not of data.classes, and are left out.")
    part = limited(kept, config)
    part = without_broken_images(part, "given", dropped) if config.skip_broken_images else part
    if not len(part):
        raise FairattnError(f"{config.root} has no rows with a label. Check data.target, or use `fairattn predict`.")
    if unknown := {class_named(label, classes) or label for label in labels or set(part.labels)} - set(classes):
        raise FairattnError(
            f"{config.root} has the labels {listing(sorted(unknown))}, and the model knows only {listing(classes)}. "
            "Rename them, or leave those rows out with data.classes."
        )
    if finds_units(config):
        part = linked(Rows({"test": part}, labels, dropped, {}), config).parts["test"]
    return as_the_models(part, labels, classes)


def _spelled_as(part: Part, classes: Sequence[str]) -> Part:
    spelled = {label: class_named(label, classes) or label for label in set(part.labels)}
    return replace(part, labels=np.array([spelled[label] for label in part.labels], dtype=object))


def as_the_models(part: Part, label_names: Sequence[str], classes: Sequence[str]) -> Split:
    """With the model's class numbers, or its column for each label."""
    if label_names:
        return _with_columns(as_split(part, []), label_names, classes)
    part = _spelled_as(part, classes)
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


def check_has_classes(model: TrainedModel) -> None:
    if model.is_multi_label:
        raise FairattnError(
            f"{model.title} gives several labels to a row, and groups are described within classes. "
            "To see those of one label, fit a model with that --target alone."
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


def _audited_part(parts: dict[str, Part], config: DataConfig, classes: Sequence[str]) -> Part:
    chosen = next(name for name in reversed(SPLITS) if name in parts)
    if "test" in parts and "validation" in parts and are_withheld(unify_parts(parts, config)["test"], set(classes)):
        warn("The labels of the test rows are withheld, so the validation rows are audited instead.")
        chosen = "validation"
    if others := [f"{len(part):,} {name}" for name, part in parts.items() if name != chosen]:
        note(f"Only the {len(parts[chosen]):,} {chosen} rows are audited, and not {' and '.join(others)} rows.")
    return unify_parts({"": parts[chosen]}, config)[""]
