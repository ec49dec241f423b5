"""Rows as a source reads them, and the three checked splits that training gets."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairattn.data.inputs import Inputs, Joined, Selection

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Part:
    """Rows with their cells as the source wrote them."""

    inputs: Inputs
    ids: np.ndarray
    labels: np.ndarray
    sensitive: dict[str, np.ndarray] = field(default_factory=dict)
    marks: dict[str, np.ndarray] = field(default_factory=dict)  # the columns that may decide a row's split
    units: np.ndarray | None = None  # a code that rows share where they belong together
    label_sets: np.ndarray | None = None  # of multi-label data; `labels` then only keep the splits alike

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        ids: Any,
        labels: Any,
        sensitive: dict[str, Any] | None = None,
        marks: dict[str, Any] | None = None,
    ) -> "Part":
        columns = ({name: _cells(cells) for name, cells in (kind or {}).items()} for kind in (sensitive, marks))
        return cls(inputs, _cells(ids), _cells(labels), next(columns), next(columns))

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: np.ndarray) -> "Part":
        columns = ({name: column[rows] for name, column in kind.items()} for kind in (self.sensitive, self.marks))
        units, sets = (None if values is None else values[rows] for values in (self.units, self.label_sets))
        own = Selection(self.inputs, rows), self.ids[rows], self.labels[rows]
        return Part(*own, next(columns), next(columns), units, sets)

    @staticmethod
    def join(parts: Sequence["Part"]) -> "Part":
        if len(parts) == 1:
            return parts[0]

        def joined(kinds: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
            return {
                name: np.concatenate([k.get(name, np.full(len(p), None)) for k, p in zip(kinds, parts, strict=True)])
                for name in dict.fromkeys(name for kind in kinds for name in kind)
            }

        return Part(
            Joined([part.inputs for part in parts]),
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.labels for part in parts]),
            joined([part.sensitive for part in parts]),
            joined([part.marks for part in parts]),
            label_sets=np.concatenate(sets)
            if (sets := [p.label_sets for p in parts if p.label_sets is not None])
            else None,
        )


def strata(labels: np.ndarray) -> np.ndarray:
    """What samples of rows are drawn evenly by: the class, or of several labels the rarest that a row has."""
    if labels.ndim == 1:
        return labels
    by_rarity = np.argsort((labels == 1).sum(0), kind="stable")
    return np.c_[labels[:, by_rarity] == 1, np.ones(len(labels), bool)].argmax(1)


def _cells(values: Any) -> np.ndarray:
    return np.fromiter(values, dtype=object)


@dataclass(frozen=True)
class Split:
    inputs: Inputs
    ids: np.ndarray
    labels: np.ndarray  # places in the list of classes; or a column for each label, with 0, 1, or -1 for unknown
    sensitive: dict[str, np.ndarray]  # text, or None where a row has no value; empty where the split has none
    units: np.ndarray | None = None  # a code for each row, where several rows have the same

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: np.ndarray) -> "Split":
        groups = {name: column[rows] for name, column in self.sensitive.items()}
        units = None if self.units is None else self.units[rows]
        return Split(Selection(self.inputs, rows), self.ids[rows], self.labels[rows], groups, units)

    def of_label(self, label: int) -> "Split":
        """The rows of which that label is known, with it for their class."""
        return replace(self, labels=self.labels[:, label]).select(np.flatnonzero(self.labels[:, label] >= 0))

    @cached_property
    def digests(self) -> np.ndarray:
        return self.inputs.digests()

    @property
    def inputs_fingerprint(self) -> str:
        return hashlib.sha256(self.digests.tobytes()).hexdigest()


@dataclass(frozen=True)
class Splits:
    train: Split
    validation: Split
    test: Split
    classes: tuple[str, ...]
    positive: str | None
    dropped: dict[str, int]  # rows left out, by reason
    unit_columns: tuple[str, ...] = ()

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
