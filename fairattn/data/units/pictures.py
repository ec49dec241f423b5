"""Near copies among pictures: those that look alike as thumbnails, as a resized or recompressed one does."""

from collections.abc import Iterator

import numpy as np

from fairattn.data.inputs import Inputs
from fairattn.data.pictures.thumbnails import thumbnails

MOST_DIFFERENCE = 0.004  # the squared distance of two thumbnails, as a share of their variance
_BANDS, _BITS = 12, 20


class PictureSketches:
    def __init__(self, inputs: Inputs) -> None:
        self.keys, self._pixels, _ = thumbnails(inputs)

    def bands(self) -> Iterator[np.ndarray]:
        """The sides of random planes on which a thumbnail lies (Charikar, 2002). Near copies probably agree in one."""
        planes = np.random.default_rng(0).standard_normal((self._pixels.shape[1], _BANDS * _BITS), np.float32)
        blocks = np.split(self._pixels, range(2**14, len(self._pixels), 2**14))
        sides = np.concatenate([_centred(block) @ planes > 0 for block in blocks])
        for band in np.split(sides, _BANDS, axis=1):
            yield band @ (1 << np.arange(_BITS))

    def are_near(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        mine, theirs = (self._pixels[rows].reshape(len(rows), -1, 3) for rows in (first, second))
        mine, theirs = (part - part.mean(1, np.float32, keepdims=True) for part in (mine, theirs))
        variance = (np.square(mine) + np.square(theirs)).sum((1, 2))
        return np.square(mine - theirs).sum((1, 2)) < MOST_DIFFERENCE * variance


def _centred(pixels: np.ndarray) -> np.ndarray:
    return pixels - pixels.mean(1, np.float32, keepdims=True)
