"""What is known of every test row before anyone is asked, and the answers about some of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit

UNTOLD = -1  # the row was asked about, and has no answer
NOT_ASKED = -2
FEWEST_IN_A_STRATUM = 3  # answers that a stratum must expect, to be estimated on its own
_LEAST_LIFT = 1e-3  # in log-odds; less is rounding


@dataclass(frozen=True, eq=False)
class Outcomes:
    """All are codes. A *stratum* holds the rows of one class on which the same models are right."""

    labels: np.ndarray
    predictions: np.ndarray  # (models, rows)
    class_count: int
    positive: int | None = None
    units: np.ndarray | None = None
    lifts: np.ndarray | None = None  # as from `lifts_of`

    def __len__(self) -> int:
        return len(self.labels)

    def on(self, rows: np.ndarray) -> Self:
        units, lifts = (None if part is None else part[rows] for part in (self.units, self.lifts))
        return replace(self, labels=self.labels[rows], predictions=self.predictions[:, rows], units=units, lifts=lifts)

    @cached_property
    def right(self) -> np.ndarray:
        return self.predictions == self.labels

    @cached_property
    def patterns(self) -> np.ndarray:
        """Which models are right, as the bits of a number."""
        return 2 ** np.arange(len(self.predictions)) @ self.right

    @cached_property
    def strata(self) -> np.ndarray:
        return self.labels * 2 ** len(self.predictions) + self.patterns

    @cached_property
    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows with the same class and predictions are of one kind: a row of each kind, and each row's kind."""
        digits = (self.class_count,) * (1 + len(self.predictions))
        keys = np.ravel_multi_index((self.labels, *self.predictions), digits)
        _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
        return examples, kinds


def lifts_of(labels: np.ndarray, mine: np.ndarray, theirs: np.ndarray) -> np.ndarray | None:
    """How much more the first model favours each row's class than the second does, from their probabilities of it.

    Where a correction helps a group, it lifts that group's rows. So rows of like lift tend to be of one group, and few
    answers show where the groups meet. The lifts only sort the rows: where they say nothing, they bias nothing.
    """
    first, second = (logit(np.clip(each.astype(float), 1e-6, 1 - 1e-6)) for each in (mine, theirs))

    def class_means(values: np.ndarray) -> np.ndarray:
        return (np.bincount(labels, values) / np.maximum(np.bincount(labels), 1))[labels]

    first, second = first - class_means(first), second - class_means(second)
    lifts = first * class_means(first * second) / np.maximum(class_means(first**2), 1e-12) - second
    return lifts if lifts.std() > _LEAST_LIFT else None


@dataclass(frozen=True, eq=False)
class Answers:
    groups: np.ndarray  # for each row a group's code, UNTOLD or NOT_ASKED
    chances: np.ndarray  # that each row had of being asked about, all above 0
    looks: int = 1  # the rounds so far, after each of which someone may have looked at the result

    @property
    def asked(self) -> np.ndarray:
        return self.groups != NOT_ASKED


@dataclass(frozen=True, eq=False)
class Sample:
    """How some rows came to be asked about."""

    asked: np.ndarray
    chances: np.ndarray | None = None  # 0 for a row that could not be drawn; None where nobody drew the rows
    looks: int = 1
    warnings: tuple[str, ...] = ()  # about the answers

    def on(self, rows: np.ndarray | slice) -> "Sample":
        return replace(self, asked=self.asked[rows], chances=None if self.chances is None else self.chances[rows])

    def answers(self, groups: np.ndarray, outcomes: Outcomes) -> tuple[Outcomes, Answers]:
        """The rows that the answers speak for, and the answers. `groups` has -1 for a row without one."""
        groups = np.where(self.asked, groups, NOT_ASKED)
        if self.chances is None:
            return outcomes, _taken_as_random(groups, outcomes)
        could = self.chances > 0
        return outcomes if could.all() else outcomes.on(could), Answers(groups[could], self.chances[could], self.looks)


def _taken_as_random(groups: np.ndarray, outcomes: Outcomes) -> Answers:
    """The rows of a stratum that were asked about are taken for a random part of it.

    Small strata are pooled over the classes. Where a pool has no answer at all, its rows may be of any group.
    """
    asked, strata = groups != NOT_ASKED, outcomes.strata
    is_small = np.bincount(strata)[strata] * asked.mean() < FEWEST_IN_A_STRATUM
    pools = np.where(is_small, strata.max() + 1 + outcomes.patterns, strata)
    chances = np.bincount(pools, asked)[pools] / np.bincount(pools)[pools]
    return Answers(np.where(chances > 0, groups, UNTOLD), np.where(chances > 0, chances, 1.0))
