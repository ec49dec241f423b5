"""The true groups that a method may see: whole splits that it declares, or a number of rows that a recipe allows."""

from typing import Literal

import numpy as np
import pandas as pd

from fairattn.data.splits.parts import Split, strata
from fairattn.errors import FairattnError
from fairattn.groups.guess import in_turns
from fairattn.support.columns import encode_groups
from fairattn.training.batches import derived_seed
from fairattn.training.learner import GroupLabels

Columns = dict[str, np.ndarray]


def true_cells(split: Split, class_count: int) -> np.ndarray | None:
    """A number for each row's (group, class), -1 where the row has no group. None if the split has no groups."""
    groups, names = encode_groups(split.sensitive, len(split))
    return np.where(groups >= 0, groups * class_count + split.labels, -1) if names else None


def declared_cells(level: GroupLabels, splits: dict[str, Split], class_count: int, user: str) -> dict[str, np.ndarray]:
    """The true groups that `user` may see. One that sees the training groups also selects on validation's, if any."""
    allowed = {"none": (), "validation": ("validation",), "train": ("train", "validation")}[level]
    cells = {name: found for name in allowed if (found := true_cells(splits[name], class_count)) is not None}
    if level != "none" and level not in cells:
        raise FairattnError(
            f"{user} needs group labels in the {level} split, which has none. Set data.sensitive to a column that is "
            "there, or do without group labels."
        )
    return cells


def has_value(columns: Columns, rows: int) -> np.ndarray:
    return np.any([np.zeros(rows, bool), *map(pd.notna, columns.values())], axis=0)


def allowed_values(splits: dict[str, Split], most: int | Literal["all"], seed: int) -> dict[str, Columns]:
    """Each split's sensitive columns, with None on all but `most` rows. No value has a say in which rows those are.

    They are drawn evenly by class, from the first split for as long as it has any.
    """
    left, allowed = sum(map(len, splits.values())) if most == "all" else most, {}
    for name, split in splits.items():
        order = np.random.default_rng(derived_seed(seed, "group rows", name)).permutation(len(split))
        order = order[has_value(split.sensitive, len(split))[order]]
        is_read = np.zeros(len(split), bool)
        is_read[in_turns(order, strata(split.labels))[:left]] = True
        left -= int(is_read.sum())
        columns = split.sensitive.items() if is_read.any() else ()
        allowed[name] = {title: np.where(is_read, column, np.array(None)) for title, column in columns}
    if most and not any(allowed.values()):
        raise FairattnError(
            f"--use-groups (method.group_rows) is {most}, and no training or validation row has a sensitive value. "
            "Name a column that they have with --sensitive (data.sensitive), or leave the flag out."
        )
    return allowed
