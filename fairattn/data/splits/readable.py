"""Finding the pictures that cannot be read, before any work depends on them."""

import os
from contextlib import suppress

from fairattn.console import progress
from fairattn.data.images import BrokenImageError
from fairattn.data.inputs import Inputs
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, listing
from fairattn.files import cache_root


def broken_images(inputs: Inputs, name: str) -> dict[int, BrokenImageError]:
    """By row."""
    broken = {}
    with progress(f"checking {name} images", len(inputs)) as advance:
        for row in range(len(inputs)):
            try:
                inputs.get(row, size=8)
            except BrokenImageError as error:
                broken[row] = error
            advance(row + 1)
    return broken


def check_readable(splits: Splits) -> None:
    """An empty file in the cache remembers pictures that were found sound, so that only their first run waits."""
    broken: list[tuple[str, BrokenImageError]] = []
    for name, split in splits.items():
        mark = cache_root() / "readable" / split.inputs_fingerprint[:24]
        if split.inputs.kind != "image" or os.path.exists(mark):  # noqa: PTH110  (never raises)
            continue
        if found := broken_images(split.inputs, name):
            broken += [(split.ids[row], error) for row, error in found.items()]
        else:
            with suppress(OSError):
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
    if broken:
        others = f" The same goes for {listing((name for name, _ in broken[1:]), 5)}." if broken[1:] else ""
        raise FairattnError(f"{broken[0][1]}{others}")
