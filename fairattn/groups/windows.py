"""Long texts are read in windows. This is the way from the windows' values to the rows'."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

if TYPE_CHECKING:  # an export runs without scikit-learn
    from fairattn.groups.linear import Linear


@dataclass(frozen=True)
class Pooling:
    """A row's logits are its windows' "mean", each label's "max", or its highest-scoring window's ("telling").

    That is the one in which the class `against` is least likely, as in multiple-instance learning.
    """

    rule: Literal["mean", "max", "telling"]
    against: int = 0
    tokens: int | None = None  # in a window, where that is fewer than the model reads
    longest: int | None = None  # tokens of a text that is one window, where training had no long texts
    is_given: bool = False  # by the user

    def in_words(self, classes: Sequence[str]) -> str:
        """What a text takes from its windows."""
        if self.rule == "telling":
            return f"the window in which {classes[self.against]} is least likely"
        return "the mean of their logits" if self.rule == "mean" else "each label's highest logit"


@dataclass(frozen=True, eq=False)
class Windows:
    """A row of `values` for each window. The windows of one text follow each other."""

    values: np.ndarray
    counts: np.ndarray  # of windows, by row
    pooling: Pooling = Pooling("mean")
    words: Any = None  # a sparse matrix of the tokens that each window holds

    @classmethod
    def single(cls, values: np.ndarray) -> Self:
        return cls(values, np.ones(len(values), int))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: np.ndarray | slice) -> "Windows":
        """The only slice is that of all rows, as `Target.rows` gives it."""
        if isinstance(rows, slice):
            return self
        places = places_of(self.counts, rows)
        words = None if self.words is None else self.words[places]
        return Windows(self.values[places], self.counts[rows], self.pooling, words)

    @property
    def are_single(self) -> bool:
        return len(self.values) == len(self.counts)

    @property
    def are_averaged(self) -> bool:
        """So that no model's scores decide which window counts."""
        return self.are_single or self.pooling.rule == "mean"

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    @property
    def owners(self) -> np.ndarray:
        """Each window's row."""
        return np.repeat(np.arange(len(self)), self.counts)

    def mean(self) -> np.ndarray:
        if self.are_single:
            return self.values
        return np.add.reduceat(self.values, self.starts) / self.counts[:, None].astype(self.values.dtype)

    def highest_scoring(self, logits: np.ndarray) -> np.ndarray:
        """The place of each row's highest-scoring window, from all windows' logits."""
        others = np.delete(logits, self.pooling.against, 1)
        leads = np.logaddexp.reduce(others, 1) - logits[:, self.pooling.against]
        return np.lexsort((-leads, self.owners))[self.starts]

    def as_logits(self) -> np.ndarray:
        """The rows', where the values are logits."""
        if self.are_averaged:
            return self.mean()
        if self.pooling.rule == "max":
            return np.maximum.reduceat(self.values, self.starts)
        return self.values[self.highest_scoring(self.values)]

    def logits(self, head: "Linear") -> np.ndarray:
        """The rows', where the values are what `head` reads."""
        return replace(self, values=head(self.values)).as_logits()

    def under(self, head: "Linear") -> np.ndarray:
        """The features from which `head` gives each row's logits. Of several labels, it is one's, with two classes."""
        return self.mean() if self.are_averaged else self.values[self.highest_scoring(head(self.values))]


def places_of(counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of all the windows of these rows."""
    sizes = counts[rows]
    return np.repeat(np.cumsum(counts)[rows] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
