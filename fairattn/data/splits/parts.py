"""Rows as a source reads them, and the three checked splits that training gets."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fairattn.data.inputs import Inputs, Joined, Selection

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class RowColumns:
    """Every field has a value for each row, or is a dict of such columns, or is None."""

    inputs: Inputs
    ids: np.ndarray
    labels: np.ndarray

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


@dataclass(frozen=True)
class Part(RowColumns):
    """Rows with their cells as the source wrote them."""

    sensitive: dict[str, np.ndarray] = field(default_factory=dict)
    marks: dict[str, np.ndarray] = field(default_factory=dict)  # the columns that may decide a row's split
    units: np.ndarray | None = None  # a key that rows share where they belong together, and that decides their split
    label_sets: np.ndarray | None = None  # of multi-label data; `labels` then only keep the splits alike
    places: np.ndarray | None = None  # of the rows, among all the `Rows` of their source
    families: np.ndarray | None = None  # a code that rows share, across the splits, where their inputs look alike

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        ids: Any,
        labels: Any,
        sensitive: dict[str, Any] | None = None,
        marks: dict[str, Any] | None = None,
    ) -> "Part":
        return cls(inputs, _cells(ids), _cells(labels), _columns(sensitive), _columns(marks))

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
        return Part(**joined)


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


def _cells(values: Any) -> np.ndarray:
    return np.fromiter(values, dtype=object)


def _columns(columns: dict[str, Any] | None) -> dict[str, np.ndarray]:
    return {name: _cells(cells) for name, cells in (columns or {}).items()}


@dataclass(frozen=True)
class Split(RowColumns):
    labels: np.ndarray  # places in the list of classes; or a column for each label, with 0, 1, or -1 for unknown
    sensitive: dict[str, np.ndarray]  # text, or None where a row has no value; empty where the split has none
    units: np.ndarray | None = None  # a code for each row, where several rows have the same
    places: np.ndarray | None = None  # as in `Part`
    families: np.ndarray | None = None  # as in `Part`. Published data have none
    unit_cells: dict[str, np.ndarray] = field(default_factory=dict)  # the columns that name a person or thing
    weights: np.ndarray | None = None  # in a sample: how many rows of the data each stands for

    def of_label(self, label: int) -> "Split":
        """The rows of which that label is known, with it for their class."""
        return replace(self, labels=self.labels[:, label]).select(np.flatnonzero(self.labels[:, label] >= 0))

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
        state = hashlib.sha256(json.dumps(self.classes).encode())
        for split in (self.train, self.validation):
            state.update(split.inputs_fingerprint.encode() + split.labels.astype("<i8").tobytes())
        return state.hexdigest()[:16]

    def fingerprint(self) -> str:
        """Stands for all inputs and labels and for the test groups: what must match for two runs to compare."""
        state = hashlib.sha256(json.dumps([self.classes, self.positive]).encode())
        for _, split in self.items():
            state.update(split.inputs_fingerprint.encode() + split.labels.astype("<i8").tobytes())
        state.update(json.dumps([column.tolist() for column in self.test.sensitive.values()]).encode())
        return state.hexdigest()[:16]
