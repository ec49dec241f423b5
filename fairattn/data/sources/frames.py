"""The columns of a table in memory: a pandas DataFrame or a `datasets.Dataset`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairattn.data.config import DataConfig
from fairattn.data.inputs import Inputs, Pictures, Texts
from fairattn.data.splits import split_column
from fairattn.data.splits.parts import Part
from fairattn.data.units.columns import PEEKED_ROWS
from fairattn.data.values import as_text, column_key
from fairattn.errors import FairattnError, listing, suggestion, warn

FOLDER = "fairattn.folder"  # in a DataFrame's `attrs`: where its relative paths count from


def is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) or isinstance(getattr(data, "column_names", None), list)


def column_names(frame: Any) -> list[str]:
    return list(map(str, frame.columns if isinstance(frame, pd.DataFrame) else frame.column_names))


def column_named(frame: Any, name: str, *, required: bool = True) -> str | None:
    names = column_names(frame)
    matches = [column for column in names if column == name] or [c for c in names if column_key(c) == column_key(name)]
    if matches[1:]:
        raise FairattnError(f"The data have {len(matches)} columns named {name!r}, which is ambiguous. Rename one.")
    if required and not matches:
        raise FairattnError(f"The data set has no column {name!r}. {suggestion(name, names)}")
    return next(iter(matches), None)


def some_rows(frame: Any, rows: Iterable[int]) -> Any:
    return frame.iloc[list(rows)] if isinstance(frame, pd.DataFrame) else frame.select(rows)


def named_values(frame: Any, name: str) -> list[Any]:
    """A column with class numbers turned into their names, because sources number the same classes differently."""
    column = str(column_named(frame, name))
    if isinstance(frame, pd.DataFrame):
        cells = frame.iloc[:, column_names(frame).index(column)]
        return [None if is_missing else cell for cell, is_missing in zip(cells, cells.isna(), strict=True)]
    values = frame.with_format("arrow")[column][:].to_pylist()
    if names := getattr(getattr(frame.features[column], "feature", None), "names", None):
        return [codes and [names[code] for code in codes] for codes in values]
    names = getattr(frame.features[column], "names", None)
    return values if names is None else [None if value is None or value < 0 else names[value] for value in values]


def holds_pictures(frame: Any, name: str) -> bool:
    """As objects, and not as their paths."""
    if not isinstance(frame, pd.DataFrame):
        return type(frame.features[name]).__name__ == "Image"
    first = next((cell for cell in named_values(frame.head(100), name) if cell is not None), None)
    return hasattr(first, "getpixel") or isinstance(first, bytes) or (isinstance(first, dict) and "bytes" in first)


def plain_columns(frame: Any) -> list[str]:
    """Those that have a name of their own, and hold no pictures."""
    names = column_names(frame)
    return [name for name in names if names.count(name) == 1 and not holds_pictures(frame, name)]


def text_rows(frame: Any, names: Sequence[str]) -> Iterable[tuple[str, ...]]:
    for start in range(0, len(frame), 65_536):
        block = some_rows(frame, range(start, min(len(frame), start + 65_536)))
        yield from zip(*(map(as_text, named_values(block, name)) for name in names), strict=True)


def image_column(frame: Any, name: str) -> Inputs:
    if isinstance(frame, pd.DataFrame):
        return Pictures(named_values(frame, name), Path(frame.attrs.get(FOLDER, "")))
    import datasets

    column = str(column_named(frame, name))
    images = frame.with_format(None).select_columns([column])
    if holds_pictures(images, column):
        images = images.cast_column(column, datasets.Image(decode=False))
    return Pictures(images[column], is_thread_safe=True)


def frame_part(frame: Any, split: str, config: DataConfig) -> Part:
    if not config.targets or bool(config.text) == bool(config.image):
        raise FairattnError(
            f"Set data.target, and either data.text or data.image. The columns are {listing(column_names(frame), 40)}."
        )
    inputs = (
        image_column(frame, config.image) if config.image else Texts(text_rows(frame, config.text), len(config.text))
    )
    if isinstance(inputs, Texts) and (empty := inputs.count_empty()):
        warn(f"{empty:,} {split} rows have an empty text. They are kept.")
    ids = named_values(frame, config.id) if config.id else (f"{split}-{row + 1}" for row in range(len(frame)))
    present = [name for name in config.sensitive if column_named(frame, name, required=False)]
    is_withheld = split == "test" and not any(column_named(frame, name, required=False) for name in config.targets)
    labels = (
        [None] * len(frame) if is_withheld else config.target_cells([named_values(frame, n) for n in config.targets])
    )
    plain, first = plain_columns(frame), some_rows(frame, range(min(len(frame), PEEKED_ROWS)))
    marks = split_column.columns_to_read(plain, zip(*(named_values(first, n) for n in plain), strict=True), config)
    return Part.of(inputs, ids, labels, *({n: named_values(frame, n) for n in names} for names in (present, marks)))
