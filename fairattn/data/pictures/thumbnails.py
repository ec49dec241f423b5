"""One look at every picture before any work depends on it: whether it can be read, and how it looks."""

import hashlib
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from fairattn.data.images import BrokenImageError
from fairattn.data.inputs import Inputs
from fairattn.support.console import progress
from fairattn.support.files import cache_root, replacing

SIDE = 10
_SOUND: dict[int, np.ndarray] = {}  # by digest, the thumbnails of the readable pictures that this process has met


class Thumbnails(NamedTuple):
    digests: np.ndarray  # of a picture that cannot be read, its row's number
    pixels: np.ndarray
    broken: dict[int, BrokenImageError]  # by row


def thumbnails(inputs: Inputs) -> Thumbnails:
    """The cache keeps them where all were readable, so that only their first run waits."""
    digests, broken = np.arange(len(inputs), dtype=np.uint64), {}
    for row in range(len(inputs)):
        with suppress(BrokenImageError):
            digests[row] = inputs.digest(row)
    path = cache_root() / "thumbnails" / f"{hashlib.sha256(digests.tobytes()).hexdigest()[:24]}.npy"
    try:
        pixels = np.load(path)
    except (OSError, ValueError, EOFError):
        pixels = np.zeros((len(inputs), 3 * SIDE**2), np.uint8)
        with progress("checking pictures", len(inputs)) as advance:
            for row in range(len(inputs)):
                try:
                    if (thumbnail := _SOUND.get(int(digests[row]))) is None:
                        thumbnail = inputs.get(row, size=4 * SIDE).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
                    pixels[row] = np.ravel(thumbnail)
                except BrokenImageError as error:
                    broken[row] = error
                advance(row + 1)
        if not broken:
            with suppress(OSError), replacing(path) as temporary:
                np.save(temporary, pixels)
    _SOUND.update((key, pixels[row]) for row, key in enumerate(digests.tolist()) if row not in broken)
    return Thumbnails(digests, pixels, broken)


def broken_images(inputs: Inputs) -> dict[int, BrokenImageError]:
    with suppress(BrokenImageError):
        if _SOUND.keys() >= set(inputs.digests().tolist()):
            return {}
    return thumbnails(inputs).broken
