"""Which rows have the same input, or nearly."""

import numpy as np
import pandas as pd

from fairattn.data.images import BrokenImageError
from fairattn.data.inputs import Inputs, digest
from fairattn.data.units.pictures import PictureSketches
from fairattn.data.units.texts import TextSketches, plain_text

_LARGEST_FAMILY = 0.1  # of the different inputs; more that resemble each other follow a template, and are no copies
_BLOCK = 2**14


def content_keys(inputs: Inputs) -> np.ndarray:
    """Equal for copies, whatever a text's case and spacing."""
    if inputs.kind == "text":
        return np.fromiter((digest(plain_text(inputs.get(row))) for row in range(len(inputs))), np.uint64)
    return exact_keys(inputs)


def exact_keys(inputs: Inputs) -> np.ndarray:
    def key(row: int) -> int:
        try:
            return inputs.digest(row)
        except BrokenImageError:  # named or left out later, if the row is used at all
            return row

    return np.fromiter(map(key, range(len(inputs))), np.uint64) if inputs.kind == "image" else inputs.digests()


def copies(inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """For each row, a code that it shares with its copies, and one that it shares with its near copies too."""
    if inputs.kind == "tensor":
        return (codes := pd.factorize(inputs.digests())[0]), codes
    sketches = TextSketches(inputs) if inputs.kind == "text" else PictureSketches(inputs)
    same = pd.factorize(sketches.keys)[0]
    rows, edges = np.unique(same, return_index=True)[1], [np.zeros((2, 0), int)]
    for band in sketches.bands():
        # In a bucket, each row is compared with the first and with its neighbour, which keeps the work linear.
        order = np.argsort(band[rows], kind="stable")
        keys, ranked = band[rows][order], rows[order]
        later = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        for others in (later - 1, keys.searchsorted(keys[later])):
            for pairs in np.split(np.array([ranked[later], ranked[others]]), range(_BLOCK, len(later), _BLOCK), axis=1):
                if pairs.size:
                    edges.append(same[pairs[:, sketches.are_near(*pairs)]])
    family = connected(len(rows), np.concatenate(edges, axis=1))
    is_template = np.bincount(family)[family] > max(2, _LARGEST_FAMILY * len(rows))
    return same, np.where(is_template, len(rows) + np.arange(len(rows)), family)[same]


def connected(count: int, edges: np.ndarray) -> np.ndarray:
    """A code for each of `count` things, shared by those that a chain of edges joins."""
    if (edges[0] == edges[1]).all():
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def joined(*codings: np.ndarray) -> np.ndarray:
    """A code for each row, shared by rows that any of the codings links. -1 links nothing."""
    rows, edges = np.arange(len(codings[0])), []
    for codes in codings:
        _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
        edges.append([rows, np.where(codes < 0, rows, firsts[places])])
    return connected(len(rows), np.concatenate(edges, axis=1))
