"""Near copies among pictures: those that look alike as thumbnails, as a resized or recompressed one does."""

from collections.abc import Iterator

import numpy as np

from fairattn.data.units.sketches import Sketches

MOST_DIFFERENCE = 0.004  # the squared distance of two thumbnails, as a share of their variance
_BANDS, _BITS = 12, 20


class PictureSketches(Sketches):
    def bands(self) -> Iterator[np.ndarray]:
        """The sides of random planes on which a thumbnail lies (Charikar, 2002)."""
        planes = np.random.default_rng(0).standard_normal((self.values.shape[1], _BANDS * _BITS), np.float32)
        blocks = np.split(self.values, range(2**14, len(self.values), 2**14))
        sides = np.concatenate([_centred(block) @ planes > 0 for block in blocks])
        for band in np.split(sides, _BANDS, axis=1):
            yield band @ (1 << np.arange(_BITS))

    def are_near(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        mine, theirs = (self.values[rows].reshape(len(rows), -1, 3) for rows in (first, second))
        mine, theirs = (part - part.mean(1, np.float32, keepdims=True) for part in (mine, theirs))
        variance = (np.square(mine) + np.square(theirs)).sum((1, 2))
        return np.square(mine - theirs).sum((1, 2)) < MOST_DIFFERENCE * variance


def _centred(pixels: np.ndarray) -> np.ndarray:
    return pixels - pixels.mean(1, np.float32, keepdims=True)
