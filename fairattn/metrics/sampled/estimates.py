"""The figures of some models on a test set, of whose rows a few have a group."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from fairattn.errors import FairattnError
from fairattn.metrics.figures import GAPS, LARGER_ODDS, WORST_GROUP
from fairattn.metrics.intervals import ALPHA, Estimate
from fairattn.metrics.sampled import bounds
from fairattn.metrics.sampled.bounds import Largest
from fairattn.metrics.sampled.outcomes import Answers, Outcomes
from fairattn.metrics.sampled.replicates import Rates, Replicates
from fairattn.metrics.uncertainty.small_cells import spare_cells

MOST_CELLS = 10_000


class Estimates:
    """Models are named by their place in `outcomes.predictions`."""

    def __init__(self, outcomes: Outcomes, answers: Answers) -> None:
        self.outcomes, self.answers, self.class_count = outcomes, answers, outcomes.class_count
        self.group_count = int(answers.groups.max()) + 1
        if self.group_count * self.class_count > MOST_CELLS:
            raise FairattnError(
                f"{self.group_count:,} groups and {self.class_count:,} classes make more than {MOST_CELLS:,} "
                "combinations, too many to estimate from some of the rows. Merge small groups, or label every row."
            )
        self._replicates = Replicates(outcomes, answers, self.group_count)
        self._kept = np.ones((self.group_count, self.class_count), bool)
        # Each look spends half of what the last one did, so that all of them together spend ALPHA on either side.
        self.tail = ALPHA / 2**answers.looks

    def within(self, kept: np.ndarray) -> Self:
        """Only these cells (groups, classes) count."""
        part = copy(self)
        part._kept = kept
        return part

    def rates(self, name: str, models: Sequence[int], towards: int | None = None) -> Rates:
        """With a column for each class ("cells"), for each that may count as positive, or one ("accuracy")."""
        labels, predictions = self._replicates.labels[:, None], self._replicates.predictions[list(models), :, None]
        classes = np.arange(self.class_count)
        if name == "accuracy":
            return self._replicates.rates(labels >= 0, list(predictions == labels), self._kept, towards)
        if name != "cells" and self.outcomes.positive is not None:
            classes = classes[[self.outcomes.positive]]
        is_class, is_chosen = labels == classes, list(predictions == classes)
        cases, hits = {
            "cells": (is_class, is_chosen),
            "true_positive_rate": (is_class, is_chosen),
            "false_positive_rate": (~is_class, is_chosen),
            "selection_rate": (is_class | True, is_chosen),
            "precision": (is_chosen[0], [is_class]),
            "base_rate": (is_class | True, [is_class]),
        }[name]
        return self._replicates.rates(cases, hits, self._kept, towards)

    def _limits(self, name: str, model: int) -> list[np.ndarray]:
        limits = (self.rates(name, [model], towards=side).values for side in (0, 1))
        return [each.reshape(-1, each.shape[-1]) for each in limits]

    def each_rate(self, name: str, model: int, at_once: int = 1) -> list[Estimate | None]:
        """Group by group, and within a group column by column."""
        lowered, raised = self._limits(name, model)
        return bounds.each_rate(lowered, raised, self.tail / at_once)

    def _largest(self, figure: str, models: Sequence[int]) -> list[Largest]:
        if figure == WORST_GROUP:
            return list(map(Largest.minus_lowest, self.rates("cells", models).values))
        kinds = np.stack([self.rates(name, models).values for name in GAPS[figure]], axis=1)
        if figure == LARGER_ODDS:
            kinds = np.concatenate([kinds[:, :1], kinds[:, 1:]], axis=3)
        return list(map(Largest.widest_gap, kinds))

    def figure(self, name: str, model: int) -> Estimate | None:
        if name != WORST_GROUP:
            return bounds.gap(self._largest(name, [model])[0], self.tail)
        lowered, raised = self._limits("cells", model)
        return bounds.lowest_rate(lowered, raised, self.tail)

    def value(self, name: str, model: int) -> float:
        """The same without an interval."""
        return round(abs(self._largest(name, [model])[0].value), 6)

    def gain(self, name: str, model: int, opponent: int) -> Estimate | None:
        """Above 0 where `model` is better, which for a gap is lower."""
        mine, theirs = self._largest(name, [model, opponent])
        return bounds.lead(mine, theirs, self.tail)

    @cached_property
    def _units_of_a_row(self) -> np.ndarray:
        """In each class."""
        labels, units, count = self.outcomes.labels, self.outcomes.units, self.class_count
        if units is None:
            return np.ones(count)
        distinct = np.bincount(np.unique(units * count + labels) % count, minlength=count)
        return distinct / np.maximum(np.bincount(labels, minlength=count), 1)

    def too_small(self, by_class: bool = True) -> dict[tuple[int, int], int]:
        """As `small_cells.too_small`, of the cells that surely are. The first model is judged against the others."""
        name, per_row = ("cells", self._units_of_a_row) if by_class else ("accuracy", self._units_of_a_row.max())
        cases = self.rates(name, [0]).counts.sum(0)
        most = np.quantile(cases[..., 1:], 1 - ALPHA / 2, axis=-1) * per_row
        rivals = range(1, len(self.outcomes.predictions))
        # The patterns 1 and 2 are the rows on which only the model is right, and only its rival.
        disputed = np.rint([self.rates(name, [0, rival]).counts[1:3, ..., 0] * per_row for rival in rivals])
        spare = np.argwhere(spare_cells(most, disputed[:, 0], disputed[:, 1])).tolist()
        sizes = np.rint(cases[..., 0] * per_row)
        return {(group, label): int(sizes[group, label]) for group, label in spare}

    def with_every_row(self) -> "Estimates":
        """Had all rows been asked about, and had each been answered as a random one of its band was."""
        strata, asked = self._replicates.bands, np.flatnonzero(self.answers.asked)
        asked = asked[np.argsort(strata[asked], kind="stable")]
        first, last = (np.searchsorted(strata[asked], strata, side) for side in ("left", "right"))
        first, last = np.where(first < last, (first, last), [[0], [len(asked)]])
        like = asked[np.random.default_rng(0).integers(first, last)]
        groups = np.where(self.answers.asked, self.answers.groups, self.answers.groups[like])
        return Estimates(self.outcomes, Answers(groups, np.ones(len(groups))))
