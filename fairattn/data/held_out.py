"""Labelled rows for a model that is already trained: which of them count, and as which of its classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairattn.console import note
from fairattn.data.config import DataConfig
from fairattn.data.loading import reader_for
from fairattn.data.splits.assemble import (
    as_split,
    chosen_classes,
    limited,
    of_classes,
    unseen,
    usable_rows,
    without_broken_images,
)
from fairattn.data.splits.labels import are_withheld, class_named, unify_parts
from fairattn.data.splits.linking import finds_units, with_units
from fairattn.data.splits.parts import SPLITS, Part, Split, Splits
from fairattn.data.splits.split_column import as_marked
from fairattn.errors import FairattnError, listing, warn


def held_out_rows(config: DataConfig, classes: Sequence[str], seen: np.ndarray | None = None) -> Split:
    """The last split that the data have, less those whose keys the model has `seen`."""
    dropped = Counter[str]()
    part = _audited_part(as_marked(reader_for(config)(config), config, dropped), config, classes)
    part = usable_rows(part, "given", dropped)
    part = part if seen is None else unseen({"test": part}, seen, dropped)["test"]
    spelled = {label: class_named(label, classes) or label for label in set(part.labels)}
    part = replace(part, labels=np.array([spelled[label] for label in part.labels], dtype=object))
    kept = of_classes(part, chosen_classes([*classes, *spelled.values()], config), dropped)
    if len(kept) < len(part):
        note(f"{len(part) - len(kept):,} rows are not of data.classes, and are left out.")
    part = limited(kept, config)
    part = without_broken_images(part, "given", dropped) if config.skip_broken_images else part
    if not len(part):
        raise FairattnError(f"{config.root} has no rows with a label. Check data.target, or use `fairattn predict`.")
    if unknown := set(part.labels) - set(classes):
        raise FairattnError(
            f"{config.root} has the labels {listing(sorted(unknown))}, and the model knows only {listing(classes)}. "
            "Rename them, or leave those rows out with data.classes."
        )
    return as_split(with_units({"test": part}, config)[0]["test"] if finds_units(config) else part, list(classes))


def in_the_models_order(splits: Splits, classes: Sequence[str]) -> Splits:
    """With the classes spelled and numbered as the model has them. Splits with other classes are given back as is."""
    names = [class_named(name, classes) for name in splits.classes]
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
