"""Which rows have the same input, or nearly. A sketch of a few bytes for each spares comparing all pairs."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from fairattn.data.images import BrokenImageError
from fairattn.data.inputs import Inputs, digest
from fairattn.support.console import progress
from fairattn.support.files import cache_root, replacing

MOST_COPIES = 5  # more rows that look alike are a kind of input, as from one template, and training needs every kind
_BLOCK = 2**14

MOST_DIFFERENCE = 0.004  # the squared distance of two thumbnails, as a share of their variance
_SIDE, _BANDS, _BITS = 10, 12, 20

LEAST_SHARED = 0.65  # of two texts' runs, as Jaccard's index counts
_RUN, _BINS, _BINS_IN_A_BAND = 5, 64, 4
_COMMON, _FEWEST_RARE = 0.1, 8  # a share of the texts; bins
_EMPTY = np.iinfo(np.uint16).max
_BLOCK_BYTES, _LONGEST = 2**20, 20_000
_NO_WORD = re.compile(r"[\W_]+")


def exact_keys(inputs: Inputs) -> np.ndarray:
    if inputs.kind != "image":
        return inputs.digests()
    keys = np.arange(len(inputs), dtype=np.uint64)
    for row in range(len(inputs)):
        with suppress(BrokenImageError):  # named or left out later, if the row is used at all
            keys[row] = inputs.digest(row)
    return keys


@dataclass(frozen=True)
class Sketches:
    """As such, those of tensors, which have no near copies."""

    keys: np.ndarray  # equal for copies
    values: np.ndarray

    def bands(self) -> Iterator[np.ndarray]:
        """Near copies probably agree in one of these."""
        yield from ()

    def are_near(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.keys[first] == self.keys[second]

    def are_copies(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Near in more than what many inputs share."""
        return self.are_near(first, second)

    def families(self, same: np.ndarray, are_near: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """For each of the codes that the `same` inputs share, a code that a chain of near copies shares."""
        rows, edges = np.unique(same, return_index=True)[1], [np.zeros((2, 0), int)]
        for band in self.bands():
            # In a bucket, each row is compared with the first and with its neighbour, which keeps the work linear.
            ranked = rows[np.argsort(band[rows], kind="stable")]
            buckets = band[ranked]
            later = np.flatnonzero(buckets[1:] == buckets[:-1]) + 1
            pairs = ranked[[np.tile(later, 2), np.r_[later - 1, buckets.searchsorted(buckets[later])]]]
            blocks = (pairs[:, start : start + _BLOCK] for start in range(0, pairs.shape[1], _BLOCK))
            edges += [same[block[:, are_near(*block)]] for block in blocks]
        return connected(len(rows), np.concatenate(edges, axis=1))


class PictureSketches(Sketches):
    """A resized or recompressed picture has nearly the same thumbnail."""

    def bands(self) -> Iterator[np.ndarray]:
        """The sides of random planes on which a thumbnail lies (Charikar, 2002)."""
        planes = np.random.default_rng(0).standard_normal((self.values.shape[1], _BANDS * _BITS), np.float32)
        blocks = np.split(self.values, range(_BLOCK, len(self.values), _BLOCK))
        sides = np.concatenate([_centred(block) @ planes > 0 for block in blocks])
        return (band @ (1 << np.arange(_BITS)) for band in np.split(sides, _BANDS, axis=1))

    def are_near(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        mine, theirs = (_centred(self.values[rows].reshape(len(rows), -1, 3)) for rows in (first, second))
        variance = (np.square(mine) + np.square(theirs)).sum((1, 2))
        return np.square(mine - theirs).sum((1, 2)) < MOST_DIFFERENCE * variance


def _centred(pixels: np.ndarray) -> np.ndarray:
    return pixels - pixels.mean(1, np.float32, keepdims=True)


def thumbnails(inputs: Inputs) -> tuple[PictureSketches, dict[int, BrokenImageError]]:
    """With the pictures that cannot be read, by row. Where there are none, the cache spares later runs the wait."""
    keys, broken = exact_keys(inputs), {}
    path = cache_root() / "thumbnails" / f"{hashlib.sha256(keys.tobytes()).hexdigest()[:24]}.npy"
    try:
        pixels, is_cached = np.load(path), True
    except (OSError, ValueError, EOFError):
        pixels, is_cached = np.zeros((len(inputs), 3 * _SIDE**2), np.uint8), False
    with progress("checking pictures", len(inputs)) as advance:
        for row, (source, place) in enumerate(map(inputs.origin, range(len(inputs)))):
            try:
                if not is_cached and place not in source.thumbnails:
                    picture = source.get(place, size=4 * _SIDE)
                    pixels[row] = np.ravel(picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
                pixels[row] = source.thumbnails.setdefault(place, pixels[row])
            except BrokenImageError as error:
                broken[row] = error
            advance(row + 1)
    if not (is_cached or broken):
        with suppress(OSError), replacing(path) as temporary:
            np.save(temporary, pixels)
    return PictureSketches(keys, pixels), broken


def plain_text(texts: tuple[str, ...]) -> bytes:
    """Without case, spacing and punctuation, and with each letter in one form."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    plain = (_NO_WORD.sub(lambda gap: _marks(gap[0]), text).strip() or text.strip() for text in folded)
    return "\0".join(plain).encode(errors="replace")


def _marks(gap: str) -> str:
    """Vowel signs, as in Hindi, and emoji carry meaning, though they are no word characters."""
    return " " if gap.isascii() else "".join(c for c in gap if unicodedata.category(c) in ("Mn", "Mc", "So")) or " "


class TextSketches(Sketches):
    """One-permutation MinHash (Li, Owen and Zhang, 2012) of the runs of five bytes."""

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


def sketches_of(inputs: Inputs) -> Sketches:
    if inputs.kind == "image":
        return thumbnails(inputs)[0]
    return TextSketches.of(inputs) if inputs.kind == "text" else Sketches(inputs.digests(), np.empty((len(inputs), 0)))


def families_of(sketches: Sketches) -> np.ndarray:
    """For each row, a code that it shares with all that look like it. The order of the rows has no say."""
    same = np.unique(sketches.keys, return_inverse=True)[1]
    return sketches.families(same, sketches.are_copies)[same]


def joined(*codings: np.ndarray) -> np.ndarray:
    """A code for each row, shared by rows that any of the codings links. -1 links nothing."""
    rows, edges = np.arange(len(codings[0])), []
    for codes in codings:
        _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
        edges.append([rows, np.where(codes < 0, rows, firsts[places])])
    return connected(len(rows), np.concatenate(edges, axis=1))


def connected(count: int, edges: np.ndarray) -> np.ndarray:
    """A code for each of `count` things, shared by those that a chain of edges joins."""
    if (edges[0] == edges[1]).all():
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]
