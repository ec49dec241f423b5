"""Turning columns of classes and groups into integer codes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError, explained, listing
from fairattn.support.lists import LISTS, are_lists, different_cells

MAX_CLASSES = 25_000
MAX_GROUPS = 1_000
MAX_CELLS = 250_000  # groups times classes; an audit of so many takes seconds
MISSING = -1
MISSING_MARKS = ("na", "n/a", "#n/a", "<na>", "nan", "none", "null", "unknown", "?", "-", ".")
WITHHELD_MARKS = ("-1", "-100")  # what public test sets have in the place of labels
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\s_.:-]")


def is_blank_mark(value: object) -> bool:
    """What people and programs write where they have no value."""
    return str(value).casefold() in (*MISSING_MARKS, "-1", "-9", "-99", "-100", "-999", "unk", "missing")


def as_column(values: Any, name: str) -> np.ndarray:
    column = _as_array(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise FairattnError(
            f"{name} has shape {column.shape}. Pass one value for each row; from scores, take the argmax first."
        )
    return column


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Floats, with NaN where a row has none."""
    column = _as_array(values)
    if column.ndim == 2 and column.shape[1] > 1:
        raise FairattnError(
            f"{name} have shape {column.shape}. Pass one for each row, such as the positive class's column."
        )
    column = as_column(column, name)
    if column.dtype.kind != "f":
        with explained(f"{name} must be numbers", "Correct or empty that value", TypeError, ValueError):
            cells = pd.Series(column, dtype=object if column.dtype.kind in "OUS" else None)
            column = cells.mask(cells == "").to_numpy(float, na_value=np.nan)
    if np.isinf(column).any():
        raise FairattnError(f"{name} hold an infinite value. Clip it to a large number, or empty it.")
    return column


def _as_array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu().tolist()
    # A list goes in as objects, or numpy would turn a NaN among strings into the group "nan".
    return np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)


def check_one_index(*given: Any) -> None:
    """Aligning would be a guess too: a new Series of predictions counts from 0, whatever the order of its rows."""
    parts = [part for item in given for part in (item.values() if isinstance(item, Mapping) else [item])]
    indexes = [part.index for part in parts if isinstance(part, pd.Series | pd.DataFrame)]
    if any(len(index) == len(indexes[0]) and not index.equals(indexes[0]) for index in indexes):
        raise FairattnError(
            "The pandas columns have different indexes, so it is ambiguous which rows belong together. Align them "
            "first, as with column.loc[labels.index], or pass column.to_numpy() to pair them by position."
        )


def check_cells(groups: int, classes: int) -> None:
    if groups * classes > MAX_CELLS:
        raise FairattnError(
            f"{groups:,} groups and {classes:,} classes make more than {MAX_CELLS:,} combinations, too many to audit. "
            "Merge small groups, or keep only some classes."
        )


def unit_codes(values: Any, rows: int) -> np.ndarray:
    """A row without a value is a unit of its own."""
    if len(column := as_column(values, "units")) != rows:
        raise FairattnError(f"There are {rows:,} labels and {len(column):,} units. Pass one for each row.")
    (codes,), names = encode(column)
    return np.where(codes < 0, len(names) + np.arange(rows), codes)


def memberships(title: str, column: np.ndarray) -> dict[str, np.ndarray] | None:
    """Where the cells are lists: for each value, whether a row lists it. A row with no list at all has None."""
    if column.dtype != object or not any(isinstance(cell, LISTS) for cell in column):
        return None
    if any(len(cell) > 1 for cell in column if isinstance(cell, LISTS)) and not are_lists(different_cells(column)):
        return None  # ranges
    cells = [
        set(cell) if isinstance(cell, LISTS) else None if pd.isna(cell) or cell == "" else {cell} for cell in column
    ]
    values = encode(np.fromiter(set().union(*filter(None, cells)), object))[1]
    if not 0 < len(values) <= MAX_GROUPS:
        raise FairattnError(
            f"The lists in the sensitive column {title or 'given'} name {len(values):,} groups. "
            f"Name from 1 to {MAX_GROUPS:,}."
        )
    prefix = f"{title}:" if title else ""
    return {f"{prefix}{name}": np.array([np.nan if c is None else name in c for c in cells], float) for name in values}


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()) else value


def encode(*columns: np.ndarray) -> tuple[list[np.ndarray], list[Any]]:
    """Shared codes for the columns, and the sorted values they stand for. None, NaN and "" are MISSING."""
    with explained("Labels and groups must be numbers or text", "Pass one for each row", TypeError):
        factorized = [pd.factorize(column) for column in columns]
    distinct = [[_plain(value) for value in uniques] for _, uniques in factorized]
    values = sorted({v for part in distinct for v in part if v != ""}, key=lambda v: (type(v) is str, _sortable(v)))
    code_of = {value: code for code, value in enumerate(values)}
    lookups = [np.array([*(code_of.get(value, MISSING) for value in part), MISSING]) for part in distinct]
    return [lookup[codes] for lookup, (codes, _) in zip(lookups, factorized, strict=True)], values


def _sortable(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))


def sensitive_columns(sensitive: Any) -> dict[str, np.ndarray]:
    """Named columns from one column, a dict or data frame of columns, or rows of several values."""
    if isinstance(sensitive, Mapping | pd.DataFrame):
        return {str(name): as_column(column, f"The sensitive column {name!r}") for name, column in sensitive.items()}
    table = _as_array(sensitive)
    if table.ndim == 2 and table.shape[1] > 1:
        return {f"sensitive{number}": column for number, column in enumerate(table.T)}
    return {"": as_column(table, "sensitive")}


def encode_groups(
    columns: Mapping[str, np.ndarray], rows: int, ranked: Mapping[str, Iterable[Any]] | None = None
) -> tuple[np.ndarray, list[str]]:
    """A code for each combination of sensitive values that occurs, and its name. A row that lacks one is MISSING.

    A column's values are sorted, unless `ranked` has their order.
    """
    group, names = np.zeros(rows, dtype=np.int64), [""]
    if not columns:
        return group + MISSING, []
    for title, column in columns.items():
        if len(column) != rows:
            raise FairattnError(
                f"There are {rows:,} labels and {len(column):,} sensitive values. Pass one for each row; "
                "several columns go in a DataFrame, which cross-validation can cut as it cannot a dict."
            )
        (codes,), values = encode(column)
        if ranked and title in ranked:
            order = [_plain(value) for value in ranked[title]]
            codes, values = np.array([*map(order.index, values), MISSING])[codes], order
        known = (group >= 0) & (codes >= 0)
        inverse, present = pd.factorize(group[known] * len(values) + codes[known], sort=True)
        if len(present) > MAX_GROUPS or (len(present) > 10 and len(present) > 0.9 * known.sum()):
            raise FairattnError(
                f"The sensitive column {listing(filter(None, columns)) or 'given'} makes {len(present):,} groups of "
                f"{rows:,} rows, so it looks like an ID or a measurement. Name a column of groups (at most "
                f"{MAX_GROUPS:,}), or put its values into bands, as `--bins age=30,50` does."
            )
        parts = [f"{title}={value}" if title else str(value) for value in values]
        names = [", ".join(filter(None, (names[code // len(values)], parts[code % len(values)]))) for code in present]
        group = np.full(rows, MISSING)
        group[known] = inverse
    return group, names


def label_columns(values: Any, names: Iterable[Any] | None = None) -> dict[Any, np.ndarray] | None:
    """By label, where the values are a table of two or more columns. Those of a frame are paired with `names`."""
    if isinstance(values, Mapping):
        values = pd.DataFrame(dict(values))
    if not isinstance(values, pd.DataFrame):
        if (table := _as_array(values.toarray() if hasattr(values, "toarray") else values)).ndim != 2:
            return None
        values = pd.DataFrame(table)
    if values.shape[1] < 2:
        return None
    names = list(values.columns if names is None else names)
    if values.shape[1] != len(names) or len(set(names)) < len(names):
        raise FairattnError(
            f"There are {len(set(names)):,} different labels and {values.shape[1]:,} columns. Pass one for each."
        )
    paired = paired_by_name(names, list(values.columns))
    if paired is None and list(range(len(names))) not in (names, list(values.columns)):
        raise FairattnError(
            f"It is not clear which of the columns {listing(values.columns)} is for which of the labels "
            f"{listing(names)}. Name them after the labels, or pass frame.to_numpy() to pair them by position."
        )
    values = values if paired is None else values[paired]
    return {name: values.iloc[:, place].to_numpy() for place, name in enumerate(names)}


def paired_by_name(names: Sequence[Any], columns: Sequence[Any]) -> list[Any] | None:
    """Each name's column, such as prediction_joy for label_joy, or None unless every name has one."""
    if set(names) == set(columns):
        return list(names)
    column_of, wanted = dict(zip(_telling_words(columns), columns, strict=True)), _telling_words(names)
    if len(column_of) != len(names) or set(column_of) != set(wanted):
        return None
    return [column_of[words] for words in wanted]


def _telling_words(names: Sequence[Any]) -> list[tuple[str, ...]]:
    """Each name less the words that all have."""
    words = [[word.casefold() for word in _WORD.findall(str(name))] for name in names]
    shared = set(words[0]).intersection(*words)
    return [tuple(word for word in of_name if word not in shared) for of_name in words]


def places_among(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each value is, or -1. One that occurs again is matched in its order."""

    def counted(values: np.ndarray) -> pd.MultiIndex:
        codes = pd.Series(pd.factorize(values)[0])
        return pd.MultiIndex.from_arrays([values, codes.groupby(codes).cumcount()])

    return counted(among).get_indexer(counted(wanted)) if len(wanted) else np.zeros(0, int)


def label_states(column: np.ndarray, name: object) -> np.ndarray:
    """0, 1, and MISSING."""
    (codes,), values = encode(column)
    if wrong := [value for value in values if value not in (0, 1)]:
        raise FairattnError(
            f"Each of several labels must be 0 or 1, and {str(name)!r} has {listing(wrong, 4)}. Write 1 where it "
            "applies and 0 where it does not, and leave it empty where that is not known."
        )
    return np.array([*values, MISSING])[codes]
