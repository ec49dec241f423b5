"""A few bytes for each input, by which its near copies are found without comparing all pairs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

MOST_COPIES = 5  # more rows that look alike are a kind of input, as from one template, and training needs every kind
_BLOCK = 2**14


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


def connected(count: int, edges: np.ndarray) -> np.ndarray:
    """A code for each of `count` things, shared by those that a chain of edges joins."""
    if (edges[0] == edges[1]).all():
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]
