"""Cells that list several labels or groups: as a list, as programs print one, or joined by a separator."""

import json
import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

BRACKETS, SPACE = "brackets", "space"  # in the place of a separator
USUAL_SEPARATORS = (";", "|", ",")
LISTS = (list, tuple, set, frozenset, np.ndarray)
_BRACKETED = re.compile(r"\[.*\]|\{[^:]*\}|\(.*\)", re.DOTALL)
_CHOICES = re.compile(r"""\{\s*["']choices["']:\s*(\[.*\])\s*\}""", re.DOTALL)  # Label Studio's several choices
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")
_NUMPY_SCALAR = re.compile(r"np\.\w+\((.*?)\)")
_NUMERAL = re.compile(r"-?[\d.]+|nan|None|True|False")
_BOUND = re.compile(r"[<>+-]?\d")
_QUOTED = re.compile(r""".\s*(np\.str_\()?["']""")


class Votes(tuple[Any, ...]):
    """The different values that a row's annotators gave."""


def hashable(cell: Any) -> Any:
    """A list as a tuple of texts, an empty cell as None, and any other as its text."""
    if isinstance(cell, dict) and list(cell) == ["choices"]:
        cell = cell["choices"]
    if isinstance(cell, LISTS):
        return Votes(map(str, cell)) if isinstance(cell, Votes) else tuple(map(str, cell))
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    text = str(cell).strip()
    return choices[1] if (choices := _CHOICES.fullmatch(text)) else text or None


def different_cells(cells: Iterable[Any]) -> set[Any]:
    """Those that are not empty, each `hashable`."""
    with suppress(TypeError):  # it is much faster, where no cell is a list
        cells = set(cells)
    return set(map(hashable, cells)) - {None}


def is_list(cell: Any) -> bool:
    """Of a cell that is `hashable`, as in all that follows."""
    return isinstance(cell, tuple) or (cell is not None and _BRACKETED.fullmatch(cell) is not None)


def is_surely_list(cell: Any) -> bool:
    """A name may be in brackets too, as "[deleted]" is, but has no quotes inside them."""
    return isinstance(cell, tuple) or (is_list(cell) and _QUOTED.match(cell) is not None)


def items_of(cell: Any, separator: str = BRACKETS) -> list[str]:
    if not isinstance(cell, str):
        return list(cell or ())
    if not is_list(cell):
        items = [cell] if separator == BRACKETS else cell.split(None if separator == SPACE else separator)
        return [item.strip() for item in items if item.strip()]
    with suppress(ValueError, RecursionError):
        return list(map(str, json.loads(cell, parse_float=str)))
    inner = _NUMPY_SCALAR.sub(r"\1", cell[1:-1])
    if all(map(_NUMERAL.fullmatch, inner.split())):  # numpy prints no commas
        return inner.split()
    return ["".join(parts).strip() for parts in _ITEM.findall(inner)]


def are_lists(cells: Collection[Any]) -> bool:
    """Whether brackets hold several things, and not the halves of one name, as in (25, 32) or (female, young)."""
    if not any(map(is_list, cells)):
        return False
    lists = {cell: items_of(cell) for cell in cells}
    alone = {items[0] for items in lists.values() if len(items) == 1}
    several = {cell: items for cell, items in lists.items() if len(items) > 1}
    if any(alone.issuperset(items) for items in several.values()):
        return True
    if all(lists.values()) and _are_names(several):
        return False
    return any(map(is_surely_list, several)) or (bool(several) and all(map(is_list, cells)))


def _are_names(several: dict[Any, list[str]]) -> bool:
    """Pairs of bounds, tuples of one length, or unquoted words that each stand in one cell only."""
    if all(len(items) == 2 and any(map(_BOUND.match, items)) for items in several.values()):
        return True
    if len(set(map(len, several.values()))) == 1 and all(cell[0] == "(" for cell in several):
        return True
    items = [item for items in several.values() for item in items]
    return len(set(items)) == len(items) and not any(map(is_surely_list, several))


def listed_groups(cells: Collection[Any]) -> np.ndarray | None:
    """A list for each row, or None for an empty cell. None as a whole unless some cell plainly lists several groups."""
    different = different_cells(cells)
    separator = BRACKETS if are_lists(different) else next((s for s in USUAL_SEPARATORS if _joins(different, s)), None)
    if separator is None:
        return None
    lists = {cell: items_of(cell, separator) for cell in different}
    if all(items[1:] and set(items) <= {"0", "1"} for items in lists.values()):  # one-hot: each list is a group
        return None
    return np.fromiter((lists.get(hashable(cell)) for cell in cells), object)


def _joins(cells: set[Any], separator: str) -> bool:
    """Each part is a group on its own too. Those of "female|young" or of the number 4,5 make one name."""
    joined = [cell for cell in cells if isinstance(cell, str) and separator in cell and not is_list(cell)]
    parts = {part for cell in joined for part in items_of(cell, separator)}
    return bool(joined) and parts <= cells and not (separator == "," and all(map(str.isdigit, parts)))
