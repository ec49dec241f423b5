"""Near copies among texts, by one-permutation MinHash (Li, Owen and Zhang, 2012) of their runs of five bytes."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from fairattn.data.inputs import Inputs, digest
from fairattn.data.units.sketches import MOST_COPIES, Sketches

LEAST_SHARED = 0.65  # of two texts' runs, as Jaccard's index counts
_RUN, _BINS, _BINS_IN_A_BAND = 5, 64, 4
_COMMON, _FEWEST_RARE = 0.1, 8  # a share of the texts; bins
_EMPTY = np.iinfo(np.uint16).max
_BLOCK_BYTES, _LONGEST = 2**20, 20_000
_NO_WORD = re.compile(r"[\W_]+")


def plain_text(texts: tuple[str, ...]) -> bytes:
    """Without case, spacing and punctuation, and with each letter in one form."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    plain = (_NO_WORD.sub(lambda gap: _marks(gap[0]), text).strip() or text.strip() for text in folded)
    return "\0".join(plain).encode(errors="replace")


def _marks(gap: str) -> str:
    """Vowel signs, as in Hindi, and emoji carry meaning, though they are no word characters."""
    return " " if gap.isascii() else "".join(c for c in gap if unicodedata.category(c) in ("Mn", "Mc", "So")) or " "


class TextSketches(Sketches):
    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        keys, minima = np.empty(len(inputs), np.uint64), np.full((len(inputs), _BINS), _EMPTY, np.uint16)
        block: list[bytes] = []
        size = 0
        for row in range(len(inputs)):
            text = plain_text(inputs.get(row))
            keys[row], size = digest(text), size + len(text) + 1
            block.append(text[:_LONGEST])
            if size > _BLOCK_BYTES or row == len(inputs) - 1:
                _fill(minima[row + 1 - len(block) : row + 1], block)
                block, size = [], 0
        return cls(keys, minima)

    def bands(self) -> Iterator[np.ndarray]:
        yield from np.ascontiguousarray(self.values).view(f"u{2 * _BINS_IN_A_BAND}").T

    def are_near(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _share_enough(self.values[first], self.values[second], 1)

    def are_copies(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.are_near(first, second) & _share_enough(self._rare[first], self._rare[second], _FEWEST_RARE)

    @cached_property
    def _rare(self) -> np.ndarray:
        """The sketches without the runs that many texts have, such as those of a footer."""
        different = self.values[np.unique(self.keys, return_index=True)[1]]
        most, rare = max(MOST_COPIES, _COMMON * len(different)), self.values.copy()
        for minima, counted in zip(rare.T, different.T, strict=True):
            minima[np.bincount(counted)[minima] > most] = _EMPTY
        return rare


def _share_enough(mine: np.ndarray, theirs: np.ndarray, fewest_bins: int) -> np.ndarray:
    used = (mine != _EMPTY) | (theirs != _EMPTY)
    return (used & (mine == theirs)).sum(1) >= LEAST_SHARED * np.maximum(used.sum(1), fewest_bins)


def _fill(minima: np.ndarray, texts: list[bytes]) -> None:
    content = np.frombuffer(b"".join(texts), np.uint8).astype(np.uint64)
    if (count := len(content) - _RUN + 1) < 1:
        return
    rows = np.repeat(np.arange(len(texts)), list(map(len, texts)))
    runs = np.zeros(count, np.uint64)
    for place in range(_RUN):
        runs = runs << np.uint64(8) | content[place : place + count]
    for _ in range(2):  # a multiplication by an odd number and a shift scramble the bits
        runs *= np.uint64(0x9E3779B97F4A7C15)
        runs ^= runs >> np.uint64(29)
    is_within = rows[:count] == rows[_RUN - 1 :]
    runs, rows = runs[is_within], rows[:count][is_within]
    places = rows * _BINS + (runs % np.uint64(_BINS)).astype(np.int64)
    np.minimum.at(minima.reshape(-1), places, (runs >> np.uint64(48)).astype(np.uint16))
