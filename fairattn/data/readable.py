"""Finding the pictures that cannot be read, before any work depends on them."""

from contextlib import suppress

from fairattn.console import progress
from fairattn.data.images import BrokenImageError
from fairattn.data.inputs import Inputs
from fairattn.data.splits import Split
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


def check_readable(split: Split, name: str) -> None:
    """An empty file in the cache remembers pictures that were found sound, so that only their first run waits."""
    if split.inputs.kind != "image":
        return
    mark = cache_root() / "readable" / split.inputs_fingerprint[:24]
    with suppress(OSError):
        if mark.exists():
            return
    if broken := broken_images(split.inputs, name):
        first, *others = broken
        more = f" The same goes for {listing(split.ids[others], 5)}." if others else ""
        raise FairattnError(f"{broken[first]}{more}")
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
