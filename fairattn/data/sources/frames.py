"""The columns of a table in memory: a pandas DataFrame or a `datasets.Dataset`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairattn.data.config import DataConfig
from fairattn.data.inputs import Inputs, Pictures, Texts
from fairattn.data.sources.table_files import Roles, check_are_named
from fairattn.data.splits.names import columns_to_read
from fairattn.data.splits.parts import Part
from fairattn.data.units.columns import PEEKED_ROWS
from fairattn.data.values import as_text, is_among, places_of
from fairattn.errors import FairattnError

FOLDER = "fairattn.folder"  # in a DataFrame's `attrs`: where its relative paths count from


def is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) or isinstance(getattr(data, "column_names", None), list)


def column_names(frame: Any) -> list[str]:
    return list(map(str, frame.columns if isinstance(frame, pd.DataFrame) else frame.column_names))


def column_named(frame: Any, name: str, *, required: bool = True) -> str | None:
    if not (required or is_among(name, column_names(frame))):
        return None
    first, *others = places_of(name, column_names(frame), "The data set")
    if others:
        raise FairattnError(f"The data have {len(others) + 1} columns named {name!r}, which is ambiguous. Rename one.")
    return column_names(frame)[first]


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
    return any(map(is_picture, named_values(frame.head(100), name)))


def is_picture(cell: Any) -> bool:
    return hasattr(cell, "getpixel") or isinstance(cell, bytes) or (isinstance(cell, dict) and "bytes" in cell)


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
    check_are_named(config, header := column_names(frame))
    plain = [name for name in header if header.count(name) == 1 and not holds_pictures(frame, name)]
    first = some_rows(frame, range(min(len(frame), PEEKED_ROWS)))
    marks = columns_to_read(plain, list(zip(*(named_values(first, name) for name in plain), strict=True)), config)
    roles, texts = Roles(header, marks, config, split == "test"), text_rows(frame, config.text)
    inputs = image_column(frame, config.image) if config.image else Texts(texts, len(config.text))
    ids = named_values(frame, config.id) if config.id else f"{split}-"
    return roles.part(inputs, ids, {name: named_values(frame, name) for name in roles.names})
