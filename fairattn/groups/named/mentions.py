"""Texts with their classes or labels, on which the two are treated alike, and the words that they mention."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fairattn.groups.order import in_turns

WEIGHED_ROWS = 6000
Texts = tuple[str, ...]
ENGLISH_WORDS = frozenset(
    ["the", "and", "is", "to", "of", "you", "that", "it", "was", "with", "this", "are", "not", "my", "have", "be"]
)
LEAST_ENGLISH = 0.05  # of the words; English texts have three times that
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, Japanese and Chinese


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def any_of(words: Iterable[str]) -> re.Pattern[str]:
    ordered = sorted(words, key=len, reverse=True)
    spaced, unspaced = (
        "|".join(re.escape(word) for word in ordered if bool(UNSPACED.search(word)) == kind) or "(?!)"
        for kind in (False, True)
    )
    return re.compile(rf"(?<!\w)(?:{spaced})(?!\w)|{unspaced}", re.IGNORECASE)


def mentioned(rows: Iterable[Texts], words: Iterable[str]) -> list[set[str]]:
    """For each row, which of the `folded` words it holds whole."""
    pattern = any_of(words)
    return [set(pattern.findall(folded(" ".join(texts)))) for texts in rows]


def holding(rows: Iterable[Texts], words: Iterable[str]) -> np.ndarray:
    return np.array(list(map(bool, mentioned(rows, words))), bool)


@dataclass(frozen=True, eq=False)
class Labelled:
    texts: Sequence[Texts]
    labels: np.ndarray  # classes; or a column for each label, with 0, 1, or -1 for unknown
    names: Sequence[str]  # of the classes or labels

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, texts=[self.texts[row] for row in rows], labels=self.labels[rows])

    @property
    def classes(self) -> np.ndarray:
        return as_classes(self.labels)

    @property
    def answers(self) -> list[str]:
        """What a model may say of a text: a class, or that one of several labels applies, or that it does not."""
        return [*self.names, *(f"not {name}" for name in self.names if self.labels.ndim == 2)]

    @property
    def wrong_answers(self) -> np.ndarray:
        """For each row and answer, whether that is known to be wrong."""
        if self.labels.ndim == 1:
            return self.labels[:, None] != np.arange(len(self.names))
        return np.c_[self.labels == 0, self.labels == 1]

    def margins(self, logits: np.ndarray) -> np.ndarray:
        """For each answer, how far a model with these logits prefers it. Above 0, the model gives it."""
        if self.labels.ndim == 2:
            return np.c_[logits, -logits]
        second, first = np.hsplit(np.sort(logits, 1)[:, -2:], 2)
        return logits - np.where(logits == first, second, first)

    def drawn(self, count: int, seed: int, unwanted: Collection[str] = ()) -> Self:
        """Different texts, from each class in turn, and last those that hold an `unwanted` word.

        They are drawn by their hashes, so that the order of rows and classes has no say.
        """
        keys = [hashlib.blake2b(repr((seed, texts)).encode(), digest_size=8).digest() for texts in self.texts]
        order = self._in_turns(np.unique(keys, return_index=True)[1])[: 5 * count]
        order = order[np.argsort(holding((self.texts[row] for row in order), unwanted), kind="stable")]
        return self.select(self._in_turns(order)[:count])

    def _in_turns(self, rows: np.ndarray) -> np.ndarray:
        return rows[in_turns(np.arange(len(rows)), pd.factorize(self.classes[rows])[0])]

    def usual_class(self, words: Collection[str], other_than: int | None = None) -> int:
        """The class in which the `words` are most surely rare, and so without any, the largest.

        Of several labels, it is having none.
        """
        if self.labels.ndim == 2:
            return 0
        sample, count = self.drawn(WEIGHED_ROWS, 0), len(self.names)
        held = np.bincount(sample.labels, list(map(len, mentioned(sample.texts, words))), count)
        lengths = np.bincount(sample.labels, [len(" ".join(texts)) for texts in sample.texts], count)
        if not held.any():
            lengths = np.bincount(self.labels, [len(" ".join(texts)) for texts in self.texts], count)
        highest_rates = (held + 2 * np.sqrt(held) + 3) / np.maximum(lengths, 1e-9)  # about a Poisson count's bound
        return int(np.where(np.arange(count) == other_than, np.inf, highest_rates).argmin())


def as_classes(labels: np.ndarray) -> np.ndarray:
    """Of several labels, whether a row has any."""
    return labels if labels.ndim == 1 else (labels == 1).any(1).astype(int)
