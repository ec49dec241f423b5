"""From a table's cells to the picture files that they mean: paths from any folder, or names without an extension."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from fairattn.data.images import is_image_name
from fairattn.data.inputs import Inputs
from fairattn.data.values import tidy
from fairattn.errors import FairattnError, listing
from fairattn.support.console import note

_SAMPLED, _DEEPEST, _MOST_SEARCHED = 200, 8, 3_000_000
_FILE_NAME = re.compile(r"[^\n]*\S\.(dcm|nii|gz|heic|svg|pdf|npy|wav|mp3|flac|mp4|txt|xml|json|docx?)", re.IGNORECASE)
_HEXADECIMAL = re.compile(r"[0-9a-f-]{12,}|\d+", re.IGNORECASE)


class PictureFiles:
    """One rule serves a whole column, so that a missing cats/1.jpg is never taken for dogs/1.jpg."""

    def __init__(self, table: Path, root: str | None = None) -> None:
        self._table, self._root = table, table.parent if root is None else table.parent / Path(root).expanduser()
        if root is not None and not self._root.is_dir():
            self._root = Path(root).expanduser()
            if not self._root.is_dir():
                raise FairattnError(f"data.image_root is {root}, which is no folder. Point it at the pictures.")

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Each picture below the root, by each way to end its path, with and without its extension."""
        pictures: dict[str, list[str]] = {}
        searched = 0
        for folder, inner, names in os.walk(self._root):
            above = Path(folder).relative_to(self._root).parts
            inner[:] = sorted(n for n in inner if n[0] != "." and n != "__MACOSX" and len(above) < _DEEPEST)
            for name in filter(is_image_name, names):
                for ending in (name, name.rpartition(".")[0]):
                    for start in range(len(above) + 1):
                        pictures.setdefault(tidy("/".join([*above[start:], ending])), []).append(f"{folder}/{name}")
            if (searched := searched + len(names) + 1) > _MOST_SEARCHED:
                break
        return pictures

    def _parts_to_skip(self, sample: list[str]) -> int | None:
        depths = range(max((len(PurePosixPath(cell).parts) for cell in sample), default=0))
        return next(
            (n for n in depths if sum(_ending(cell, n) in self._by_ending for cell in sample) > len(sample) / 2), None
        )

    def are_listed_in(self, cells: Sequence[str]) -> bool:
        return self._parts_to_skip(_sample(cells)) is not None

    def paths(self, cells: Sequence[str]) -> list[str]:
        cells = [cell.replace("\\", "/") for cell in cells]
        sample, folders = _sample(cells), [self._root, *self._root.resolve().parents[:2]]
        hits = [sum(os.path.isfile(folder / cell) for cell in sample) for folder in folders]  # noqa: PTH113  (never raises)
        folder = next((folder for folder, count in zip(folders, hits, strict=True) if count > len(sample) / 2), None)
        if folder is None and not hits[0]:
            if (skipped := self._parts_to_skip(sample)) is None and sample:
                raise FairattnError(
                    f"{self._table} lists pictures such as {listing(sample[:1])}, and there is no such file in or "
                    f"below {self._root}. Name the folder that holds them with data.image_root=FOLDER."
                )
            note(f"The pictures that {self._table} lists are found by their names below {self._root}.")
            return [self._only(_ending(cell, skipped or 0)) or str(self._root / cell) for cell in cells]
        if folder not in (None, self._root):
            note(f"The paths in {self._table} count from {folder}.")
        return [str((folder or self._root) / cell) for cell in cells]

    def _only(self, ending: str) -> str | None:
        if len(paths := self._by_ending.get(ending, [])) > 1:
            raise FairattnError(
                f"{self._table} is ambiguous: {ending!r} could be {listing(paths, 2)}. Write whole paths, or name "
                "the folder that holds the right ones with data.image_root=FOLDER."
            )
        return next(iter(paths), None)


def _sample(cells: Sequence[str]) -> list[str]:
    filled = [cell.replace("\\", "/") for cell in cells if cell]
    return filled[:: len(filled) // _SAMPLED + 1]


def _ending(cell: str, skipped: int) -> str:
    return tidy("/".join(PurePosixPath(cell).parts[skipped:]))


def check_are_texts(inputs: Inputs, columns: Sequence[str]) -> None:
    """A text model learns from names of files only how they were numbered."""
    if inputs.kind != "text" or not len(inputs):
        return
    rows = np.unique(np.linspace(0, len(inputs) - 1, _SAMPLED).astype(int)).tolist()
    for name, cells in zip(columns, zip(*map(inputs.get, rows), strict=True), strict=False):
        values = set(cells) - {""}
        files = [value for value in values if is_image_name(Path(value).name) or _FILE_NAME.fullmatch(value)]
        forms = {_HEXADECIMAL.sub("0", value) for value in values}
        are_ids = len(values) > max(10, 5 * len(forms)) and not any(" " in form or not form.isascii() for form in forms)
        if len(files) > 0.8 * len(values) or are_ids:
            raise FairattnError(
                f"The input {name!r} holds names of files or IDs, such as {listing([min(values)])}, and no text to "
                "learn from. Choose another --input. For pictures, name their folder with data.image_root=FOLDER."
            )
