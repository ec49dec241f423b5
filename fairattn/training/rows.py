"""What training may see of the data: no test row, and only the groups that a method declares or a recipe allows."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from fairattn.data.splits.drawing import sample_of
from fairattn.data.splits.parts import Split, Splits, strata
from fairattn.errors import FairattnError
from fairattn.groups import selection
from fairattn.groups.order import in_turns
from fairattn.support.columns import encode_groups
from fairattn.training.batches import derived_seed
from fairattn.training.config import TrainConfig
from fairattn.training.learner import GroupLabels

Columns = dict[str, np.ndarray]
SplitName = Literal["train", "validation"]


@dataclass(frozen=True, eq=False)
class TrainingRows:
    train: Split  # its sensitive columns have None on every row that `method.group_rows` does not cover
    validation: Split
    classes: tuple[str, ...]
    positive: int | None
    target_name: str = ""
    declared: dict[str, np.ndarray] = field(default_factory=dict)  # by split, the `declared_cells` of a method
    _selection_cells: np.ndarray | None = None  # validation's, where the recipe selects on true groups

    @classmethod
    def of(
        cls,
        splits: Splits,
        config: TrainConfig,
        target_name: str | None,
        most: int | Literal["all"],
        level: GroupLabels = "none",
        baseline: str | None = None,
    ) -> Self:
        """With the groups of `most` rows, and of the whole splits that a `baseline`'s `level` declares."""
        if splits.is_multi_label and (baseline or config.also_select_on_groups):
            raise FairattnError(
                "These data have several labels to a row, which only `fit` and `repair` take, or method.name=auto "
                "without selection on groups. Or make a column for one of the labels, and name it with data.target."
            )
        if splits.is_multi_label and config.selection != "auto":
            raise FairattnError("A model of several labels is chosen by its mean AUC. Use train.selection=auto.")
        known, count = {"train": splits.train, "validation": splits.validation}, len(splits.classes)
        allowed = allowed_values(known, most, config.seed)
        declared = declared_cells(level, known, count, f"The method {baseline}")
        cells = declared.get("validation")
        if config.selection == "worst_group" or config.also_select_on_groups:
            cells = declared_cells("validation", known, count, "Selection on groups")["validation"]
        train, validation = (_with_groups(split, allowed[name]) for name, split in known.items())
        positive = None if splits.positive is None else splits.classes.index(splits.positive)
        return cls(train, validation, splits.classes, positive, target_name or "", declared, cells)

    def select(self, train: np.ndarray, validation: np.ndarray) -> Self:
        """These rows of each split."""
        rows = {"train": train, "validation": validation}
        return replace(
            self,
            train=sample_of(self.train, train),
            validation=sample_of(self.validation, validation),
            declared={name: cells[rows[name]] for name, cells in self.declared.items()},
            _selection_cells=None if self._selection_cells is None else self._selection_cells[validation],
        )

    def __getitem__(self, split: str) -> Split:
        return {"train": self.train, "validation": self.validation}[split]

    @property
    def allowed(self) -> dict[str, Columns]:
        return {"train": self.train.sensitive, "validation": self.validation.sensitive}

    @property
    def is_multi_label(self) -> bool:
        return self.train.labels.ndim == 2

    @property
    def class_shares(self) -> tuple[float, ...]:
        """In the data, also where these rows are a sample. Several labels have none."""
        if self.is_multi_label:
            return ()
        splits = self.train, self.validation
        sizes = np.sum([np.bincount(split.labels, split.weights, len(self.classes)) for split in splits], axis=0)
        return tuple((sizes / sizes.sum()).tolist())

    @property
    def is_text(self) -> bool:
        return self.train.inputs.kind == "text"

    @property
    def is_pair(self) -> bool:
        return self.is_text and len(self.train.inputs.get(0)) == 2

    @property
    def words_are_a_shortcut(self) -> bool:
        """Single words cannot tell how two texts relate, so whatever they predict of a pair's class is a shortcut."""
        return self.is_pair and not self.is_multi_label

    def texts(self, split: str, rows: Any = None) -> list[tuple[str, ...]]:
        inputs = self[split].inputs
        return [inputs.get(row) for row in (range(len(inputs)) if rows is None else rows.tolist())]

    @property
    def main_score(self) -> str:
        """The one of `scores` by which a plain model is chosen."""
        return "auc" if self.is_multi_label else "accuracy"

    def scores(self, logits: np.ndarray, inferred_groups: np.ndarray | None = None) -> dict[str, float]:
        """Of a model with these logits on validation."""
        if self.is_multi_label:
            return selection.label_scores(logits, self.validation.labels)
        return selection.scores(logits.argmax(1), self.validation.labels, inferred_groups, self._selection_cells)

    def selection_record(self, criterion: str, step: int, scores: dict[str, float]) -> dict[str, Any]:
        """What a result says of a model that `criterion` chose, and of the rows whose groups may have shaped it."""
        cells = self.declared | ({"validation": self._selection_cells} if criterion == "worst_group" else {})
        counts = {}
        for name, columns in self.allowed.items():
            is_read, known = has_value(columns, len(self[name])), cells.get(name)
            counts[name] = int((is_read if known is None else is_read | (known >= 0)).sum())
        return {
            "group_labels": next((name for name, count in counts.items() if count), "none"),
            "group_label_rows": sum(counts.values()),
            "selection": {"criterion": criterion, "step": step, "validation": scores},
        }

    def groups_fingerprint(self) -> str:
        cells = [*self.declared.values(), *([] if self._selection_cells is None else [self._selection_cells])]
        cells += [column for columns in self.allowed.values() for column in columns.values()]
        return hashlib.sha256(json.dumps([part.tolist() for part in cells]).encode()).hexdigest()[:16]


def _with_groups(split: Split, columns: Columns) -> Split:
    view = replace(split, sensitive=columns)
    vars(view)["digests"] = split.digests  # so that no picture is read again
    return view


def declared_cells(level: GroupLabels, splits: dict[str, Split], class_count: int, user: str) -> dict[str, np.ndarray]:
    """A number for each row's (group, class), or -1 without a group, in the splits whose groups `user` may see.

    One that sees the training groups also selects on validation's, if there are any.
    """
    cells = {}
    for name in {"none": (), "validation": ("validation",), "train": ("train", "validation")}[level]:
        groups, names = encode_groups(splits[name].sensitive, len(splits[name]))
        if names:
            cells[name] = np.where(groups >= 0, groups * class_count + splits[name].labels, -1)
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
