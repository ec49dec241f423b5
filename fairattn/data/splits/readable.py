"""Naming the pictures that cannot be read, before any work depends on them."""

from fairattn.data.pictures.thumbnails import broken_images
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, listing


def check_readable(splits: Splits) -> None:
    pictures = [split for _, split in splits.items() if split.inputs.kind == "image"]
    if broken := [(split.ids[row], error) for split in pictures for row, error in broken_images(split.inputs).items()]:
        others = f" The same goes for {listing((name for name, _ in broken[1:]), 5)}." if broken[1:] else ""
        raise FairattnError(f"{broken[0][1]}{others}")
