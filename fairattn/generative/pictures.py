"""Pictures as arrays of pixels, and back as a grid or a folder by class."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
from PIL import Image

from fairattn.data.inputs import Inputs, Pictures, Pixels
from fairattn.data.sources.folders import pictures_in
from fairattn.data.values import class_key
from fairattn.errors import FairattnError, listing, warn
from fairattn.models.preprocessing import ImagePreprocessing
from fairattn.support.console import progress
from fairattn.support.files import replacing, scratch

GRID_COLUMNS, GRID_ROWS, GRID_CELL = 16, 32, 56


def disk_array(shape: tuple[int, ...]) -> np.ndarray:
    """uint8 in a file that goes away with the process."""
    with scratch(tempfile.TemporaryFile) as file:
        # Written out first, because a full disk under a memory map kills the process without a word.
        for _ in range(shape[0]):
            file.write(bytes(int(np.prod(shape[1:]))))
        file.flush()
        return np.memmap(file, dtype=np.uint8, mode="r+", shape=shape)


def square_pixels(inputs: Inputs, size: int) -> np.ndarray:
    """Each picture's central square, as (rows, size, size, 3)."""
    pixels, steps = disk_array((len(inputs), size, size, 3)), ImagePreprocessing(size, (), ())
    with progress("reading pictures", len(inputs)) as advance:
        for row in range(len(inputs)):
            pixels[row] = np.asarray(steps.square(inputs.get(row, size)))
            advance(row + 1)
    return pixels


def grid(rows: Sequence[np.ndarray]) -> Image.Image:
    """A row for each array of pictures, with its first few."""
    rows, cell = rows[:GRID_ROWS], max(GRID_CELL, rows[0].shape[1])
    columns = min(GRID_COLUMNS, max(map(len, rows)))
    sheet = Image.new("RGB", (columns * (cell + 2), len(rows) * (cell + 2)), "white")
    for top, pictures in enumerate(map(Pixels, rows)):
        for left in range(min(columns, len(pictures))):
            enlarged = pictures.get(left).resize((cell, cell), Image.Resampling.NEAREST)
            sheet.paste(enlarged, (left * (cell + 2) + 1, top * (cell + 2) + 1))
    return sheet


def write_picture(picture: Image.Image, path: Path) -> None:
    with replacing(path) as temporary:
        picture.save(temporary, "PNG")


def write_pictures(pixels: np.ndarray, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for row in range(len(pixels)):
        Pixels(pixels).get(row).save(folder / f"{row + 1:0{len(str(len(pixels)))}d}.png")


def write_by_class(pixels: np.ndarray, labels: np.ndarray, classes: Sequence[str], folder: Path) -> None:
    with replacing(folder) as temporary:
        for code, name in enumerate(classes):
            # A class is the user's text, so it is kept from being a path or a hidden name.
            write_pictures(pixels[labels == code], temporary / quote(name, safe=" ").replace(".", "%2E"))


def read_by_class(folder: Path, classes: Sequence[str]) -> tuple[Inputs, np.ndarray]:
    """The pictures below `folder`, with the place in `classes` of the folder that each is in."""
    if not folder.is_dir():
        raise FairattnError(f"{folder} is no folder. Name one that has a folder of pictures for each class.")
    code_of = {name.casefold(): code for code, name in enumerate(classes)}
    labels: dict[Path, int] = {}
    strays = set()
    for path in pictures_in(folder):
        top = path.relative_to(folder).parts[0]
        keys = [class_key(name) for name in (top, unquote(top))]
        if (code := next((code_of[key] for key in keys if key in code_of), None)) is None:
            strays.add(top)
        else:
            labels[path] = code
    counts = np.bincount(np.array(list(labels.values()), dtype=int), minlength=len(classes))
    if lacking := [name for name, count in zip(classes, counts, strict=True) if count < 2]:
        raise FairattnError(
            f"{folder} has fewer than 2 pictures of the class {listing(lacking)}. Put them in a folder of that name."
        )
    if strays:
        warn(f"{listing(sorted(strays), 4)} in {folder} is not one of the classes, and is left out.")
    return Pictures([str(path) for path in labels]), np.array(list(labels.values()))
