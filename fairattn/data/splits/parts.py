"""Rows as a source reads them, and the three checked splits that training gets."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fairattn.data.inputs import Inputs, Joined, Selection

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class RowColumns:
    """Each array has a value for each row, and each dict is of such columns."""

    inputs: Inputs
    ids: np.ndarray
    labels: np.ndarray
    sensitive: dict[str, np.ndarray] = field(default_factory=dict)
    units: np.ndarray | None = None  # a key that rows share where they belong together
    places: np.ndarray | None = None  # of the rows, among all the `Rows` of their source
    families: np.ndarray | None = None  # a code that rows share, across the splits, where their inputs look alike

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: np.ndarray) -> Self:
        changes: dict[str, Any] = {"inputs": Selection(self.inputs, rows)}
        for name in (column.name for column in fields(self)):
            values = getattr(self, name)
            if isinstance(values, np.ndarray):
                changes[name] = values[rows]
            elif isinstance(values, dict):
                changes[name] = {title: cells[rows] for title, cells in values.items()}
        return replace(self, **changes)

    def where(self, is_kept: Any) -> Self:
        return self if np.all(is_kept) else self.select(np.flatnonzero(is_kept))


@dataclass(frozen=True)
class Part(RowColumns):
    """Rows with their cells as the source wrote them. Their units' keys decide their split."""

    marks: dict[str, np.ndarray] = field(default_factory=dict)  # the columns that may decide a row's split
    label_sets: np.ndarray | None = None  # of multi-label data; `labels` then only keep the splits alike
    header: Sequence[str] = ()  # of the table that the rows come from, for messages

    @classmethod
    def of(cls, inputs: Inputs, ids: Any, labels: Any, sensitive: Mapping[str, Any] = {}) -> "Part":
        """`ids` may be the name that the rows' numbers follow."""
        ids = [f"{ids}{row + 1}" for row in range(len(inputs))] if isinstance(ids, str) else ids
        return cls(inputs, as_cells(ids), as_cells(labels), {name: as_cells(c) for name, c in sensitive.items()})

    @staticmethod
    def join(parts: Sequence["Part"]) -> "Part":
        """A column that some lack is None on their rows."""
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {"inputs": Joined([part.inputs for part in parts])}
        for name, first in vars(parts[0]).items():
            values = [getattr(part, name) for part in parts]
            if isinstance(first, np.ndarray):
                joined[name] = np.concatenate(values)
            elif isinstance(first, dict):
                blanks = [np.full(len(part), None) for part in parts]
                joined[name] = {
                    title: np.concatenate([held.get(title, blank) for held, blank in zip(values, blanks, strict=True)])
                    for title in dict.fromkeys(title for held in values for title in held)
                }
        return replace(parts[0], **joined)


@dataclass(frozen=True)
class Rows:
    """A source's labelled rows, on their way to splits."""

    parts: dict[str, Part]
    label_names: tuple[str, ...]  # of multi-label data
    dropped: Counter[str]  # rows left out, by reason; each step adds to it
    source_sizes: dict[str, int]  # of the parts before any was divided, which `Part.places` counts through
    given: tuple[str, ...] = ()  # the splits that the data come with
    unit_columns: tuple[str, ...] = ()


def strata(labels: np.ndarray) -> np.ndarray:
    """What samples of rows are drawn evenly by: the class, or of several labels the rarest that a row has."""
    if labels.ndim == 1:
        return labels
    by_rarity = np.argsort((labels == 1).sum(0), kind="stable")
    return np.c_[labels[:, by_rarity] == 1, np.ones(len(labels), bool)].argmax(1)


def inputs_fingerprint(digests: np.ndarray) -> str:
    return hashlib.sha256(digests.tobytes()).hexdigest()


def as_cells(values: Any) -> np.ndarray:
    return np.fromiter(values, dtype=object)


@dataclass(frozen=True)
class Split(RowColumns):
    """`labels` are places in the list of classes, or a column for each label with 0, 1, and -1 for unknown.

    `sensitive` holds text, or None where a row has no value. `units` are codes, and None where each row stands alone.
    """

    unit_cells: dict[str, np.ndarray] = field(default_factory=dict)  # the columns that name a person or thing
    weights: np.ndarray | None = None  # in a sample: how many rows of the data each stands for

    def of_label(self, label: int) -> "Split":
        """The rows of which that label is known, with it for their class."""
        return replace(self, labels=self.labels[:, label]).where(self.labels[:, label] >= 0)

    @cached_property
    def digests(self) -> np.ndarray:
        return self.inputs.digests()

    @property
    def row_keys(self) -> list[str]:
        """The same for an input wherever it stands. The letter keeps a spreadsheet from making a number of it."""
        return [f"k{key:016x}" for key in self.digests.tolist()]

    @property
    def inputs_fingerprint(self) -> str:
        return inputs_fingerprint(self.digests)


@dataclass(frozen=True)
class Splits:
    train: Split
    validation: Split
    test: Split
    classes: tuple[str, ...]
    positive: str | None
    dropped: dict[str, int]  # rows left out, by reason
    unit_columns: tuple[str, ...] = ()
    source_sizes: dict[str, int] = field(default_factory=dict)  # as in `Rows`
    drawing: dict[str, Any] = field(default_factory=dict)  # as in `DataConfig`

    @property
    def is_multi_label(self) -> bool:
        return self.train.labels.ndim == 2

    def items(self) -> list[tuple[str, Split]]:
        return [(name, getattr(self, name)) for name in SPLITS]

    def fingerprint_before_test(self) -> str:
        """Stands for the inputs and labels that training and selection read."""
        return _fingerprint(self.classes, [self.train, self.validation])

    def fingerprint(self) -> str:
        """Stands for all inputs and labels and for the test groups: what must match for two runs to compare."""
        groups = json.dumps([column.tolist() for column in self.test.sensitive.values()])
        return _fingerprint([self.classes, self.positive], [self.train, self.validation, self.test], groups)


def _fingerprint(names: Any, splits: list[Split], groups: str = "") -> str:
    rows = b"".join(split.inputs_fingerprint.encode() + split.labels.astype("<i8").tobytes() for split in splits)
    return hashlib.sha256(json.dumps(names).encode() + rows + groups.encode()).hexdigest()[:16]
