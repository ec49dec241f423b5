"""Which rows have the same input, or nearly."""

import numpy as np

from fairattn.data.images import BrokenImageError
from fairattn.data.inputs import Inputs
from fairattn.data.pictures.thumbnails import thumbnails
from fairattn.data.units.pictures import PictureSketches
from fairattn.data.units.sketches import Sketches, connected
from fairattn.data.units.texts import TextSketches


def exact_keys(inputs: Inputs) -> np.ndarray:
    def key(row: int) -> int:
        try:
            return inputs.digest(row)
        except BrokenImageError:  # named or left out later, if the row is used at all
            return row

    return np.fromiter(map(key, range(len(inputs))), np.uint64) if inputs.kind == "image" else inputs.digests()


def sketches_of(inputs: Inputs) -> Sketches:
    if inputs.kind == "image":
        return PictureSketches(*thumbnails(inputs)[:2])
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
