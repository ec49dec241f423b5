"""Texts, pairs, pictures or paths that Python code hands over in any iterable, checked as they pass."""

import os
from collections.abc import Callable, Iterator, Mapping, Set, Sized
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from fairattn.data.images import BrokenImageError, is_image_name
from fairattn.data.inputs import Pictures
from fairattn.data.stream import clean
from fairattn.errors import FairattnError, listing
from fairattn.support.prefetch import prefetched


class IterableInputs:
    """Only the first item is read at once. Rows in memory are all checked before the first is given."""

    def __init__(self, inputs: Any) -> None:
        if isinstance(inputs, pd.DataFrame):
            if inputs.shape[1] not in (1, 2):
                raise FairattnError(
                    f"The inputs have the columns {listing(inputs.columns)}. Pass one column, or two for pairs."
                )
            inputs = inputs.to_numpy(object)
        if isinstance(inputs, str | bytes | os.PathLike | Image.Image):
            raise FairattnError("The inputs are a single text, path or picture. Pass a list with one for each row.")
        if isinstance(inputs, Mapping | Set) or not np.iterable(inputs):
            raise FairattnError(
                f"The inputs are a {type(inputs).__name__}. Pass a list, a column or a generator, in the rows' order."
            )
        self.count = len(inputs) if isinstance(inputs, Sized) else None
        self._in_memory = inputs if isinstance(inputs, list | tuple | np.ndarray | pd.Series) else ()
        remaining = iter(inputs)
        try:
            first = next(remaining)
        except StopIteration:
            raise FairattnError("There are no inputs. A generator can be read only once; make a new one.") from None
        self._first, self.items = _alone(first), chain([first], remaining)

    @property
    def look_like_pictures(self) -> bool:
        if isinstance(self._first, str):
            return is_image_name(os.path.basename(self._first))  # noqa: PTH119  (it may be any text)
        return isinstance(self._first, os.PathLike | Image.Image)

    def texts(self) -> Iterator[tuple[str, ...]]:
        first = self._first
        if self.look_like_pictures and (not isinstance(first, str) or os.path.isfile(os.path.expanduser(first))):  # noqa: PTH111, PTH113
            raise FairattnError("The inputs are pictures, and the encoder reads texts. Name an encoder of pictures.")
        width = len(_text(0, first, None))
        for row, item in enumerate(self._in_memory):
            _text(row, item, width)
        return (_text(row, item, width) for row, item in enumerate(self.items))

    def pictures(
        self, size: int | None, resize: Callable[[Image.Image], Image.Image], workers: int
    ) -> Iterator[Image.Image]:
        """`size` is how small `resize` makes them."""
        for row, item in enumerate(self._in_memory):
            _picture_or_path(row, item)
        # A PIL picture that is given twice cannot be decoded by two threads, so only files go to the workers.
        items = (
            (row, _picture(row, item, size) if workers > 1 and isinstance(item, Image.Image) else item)
            for row, item in enumerate(self.items)
        )
        return prefetched(lambda numbered: resize(_picture(*numbered, size)), items, workers)


def as_frame(inputs: Any, is_text: bool) -> pd.DataFrame:
    """A column of pictures, or one or two of texts."""
    if isinstance(inputs, pd.Series):
        return inputs.to_frame()
    rows = IterableInputs([inputs] if isinstance(inputs, Image.Image) else inputs)
    return pd.DataFrame(rows.texts()) if is_text else pd.Series(list(rows.items), dtype=object).to_frame()


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim == 1)


def _alone(item: Any) -> Any:
    """A table's row of one cell is that cell."""
    return item[0] if _is_row(item) and len(item) == 1 else item


def _refusal(row: int, item: Any, wanted: str, fix: str) -> FairattnError:
    if pd.api.types.is_scalar(item) and pd.isna(item):
        return FairattnError(f"Row {row} of the inputs is missing ({item}). Fill it in, or leave the row out.")
    return FairattnError(
        f"Row {row} of the inputs holds a {type(item).__name__}, and the encoder reads {wanted}. {fix}"
    )


def _text(row: int, item: Any, width: int | None) -> tuple[str, ...]:
    parts = tuple(item) if _is_row(item) else (item,)
    for part in parts:
        if not isinstance(part, str):
            raise _refusal(row, part, "texts", "Pass a text, or a pair of texts, for each row.")
    if len(parts) not in ((1, 2) if width is None else (width,)):
        raise FairattnError(
            f"Row {row} of the inputs has {len(parts)} texts. Pass one text for every row, or a pair for every row."
        )
    return clean(parts)


def _picture_or_path(row: int, item: Any) -> Image.Image | str:
    item = _alone(item)
    if isinstance(item, Image.Image):
        return item
    if not isinstance(item, str | os.PathLike):
        raise _refusal(row, item, "pictures", "Pass paths or PIL pictures, such as PIL.Image.fromarray makes.")
    if not os.path.isfile(path := os.path.expanduser(item)):  # noqa: PTH111, PTH113  (never raise)
        raise FairattnError(
            f"The encoder reads pictures, and row {row} of the inputs, {listing([path])}, is no file. "
            "Correct the path; for texts, name an encoder of texts."
        )
    return path


def _picture(row: int, item: Any, size: int | None) -> Image.Image:
    given = _picture_or_path(row, item)
    try:
        if isinstance(given, Image.Image) and not given.width * given.height:
            raise BrokenImageError("", "it has no pixels")
        return Pictures([given]).get(0, size)
    except BrokenImageError as error:
        name = f" ({listing([given])})" if isinstance(given, str) else ""
        raise FairattnError(
            f"Cannot read the picture in row {row}{name}: {error.reason}. Replace it, or leave the row out."
        ) from error
