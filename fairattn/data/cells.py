"""Whole columns of a table's cells, as classes or as numbers."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.values import as_list, as_number, canonical, class_key, unify, unwrapped
from fairattn.errors import FairattnError, listing, suggestion
from fairattn.support.columns import MISSING_MARKS


def as_classes(*columns: Sequence[Any]) -> list[np.ndarray]:
    """The columns in one spelling, with numbers as numbers and None for an empty cell."""
    factorized = map(pd.factorize, unify(*map(unwrapped, columns)))
    return [np.array([*map(as_number, texts), None], dtype=object)[codes] for codes, texts in factorized]


def as_groups(cells: Sequence[Any]) -> np.ndarray:
    """As classes, or where some cell lists several values, as a list of them for each row."""
    spelled = {cell: as_list(cell) for cell in {cell for cell in cells if type(cell) is str}}
    lists = [spelled[cell] if type(cell) is str else as_list(cell) for cell in cells]
    if not any(items and items[1:] for items in lists):
        return as_classes(cells)[0]
    lists = [[cell] if items is None and canonical(cell) else items for cell, items in zip(cells, lists, strict=True)]
    flat = iter(as_classes([item for items in lists for item in items or ()])[0])
    return np.fromiter((items and [next(flat) for _ in items] for items in lists), object)


def without_unknown(cells: Any, unknown: Collection[str]) -> Any:
    if not (keys := {class_key(mark) for marks in unknown for mark in marks.split(",")}):
        return cells
    is_unknown = cache(lambda text: class_key(text) in keys)
    return np.fromiter((None if is_unknown(str(cell)) else cell for cell in cells), object)


def spelled_like(typed: Sequence[str], columns: Sequence[np.ndarray]) -> list[Any]:
    """Each typed value as the columns of `as_classes` hold it."""
    known = {class_key(str(value)): value for column in columns for value in pd.unique(column) if value is not None}
    return [known.get(class_key(text), as_number(canonical(text))) for text in typed]


def matching(column: Any, typed: str, name: str) -> np.ndarray:
    """Which rows hold one of the typed values, which commas separate. An empty one stands for an empty cell."""
    codes, values = pd.factorize(column)
    keys = [*(class_key(str(value)) for value in values), ""]  # the code of an empty cell is -1
    is_one_value = typed.strip().casefold() in keys
    wanted = {class_key(text): text for text in ([typed] if is_one_value else typed.split(","))}
    for key, text in wanted.items():
        if key not in keys:
            raise FairattnError(f"No row has {text.strip()!r} in {name!r}. {suggestion(text, map(str, values))}")
    return np.array([key in wanted for key in keys])[codes]


def as_floats(cells: Sequence[Any], name: str) -> np.ndarray:
    """NaN where a cell is empty or a mark such as NA. 0,5 and 50% are 0.5."""
    try:
        numbers = np.array(cells, dtype=float)
    except (TypeError, ValueError):
        numbers = np.array([_as_float(cell, name) for cell in cells])
    if numbers.ndim > 1:
        raise FairattnError(f"The column {name!r} holds lists. Give it one number for each row.")
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    # Parquet's float32 arrives widened, and its 0.7 would then fall short of a threshold of 0.7.
    return single if np.array_equal(single, numbers, equal_nan=True) and (numbers % 1 > 0).any() else numbers


def _as_float(cell: Any, name: str) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        text = canonical(cell)
    if text is None or text.casefold() in MISSING_MARKS:
        return np.nan
    try:
        return float(f"{canonical(text[:-1])}e-2" if text.endswith("%") else text.replace("\u2212", "-"))
    except ValueError:
        raise FairattnError(
            f"The column {name!r} should hold numbers, and has {listing([text])}. Write it as a plain number with a "
            "decimal point, or leave the cell empty."
        ) from None
