"""Cells that list several labels: as lists, in brackets, or joined by a separator."""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np

from fairattn.data.values import class_key, is_empty
from fairattn.errors import FairattnError, listing

BRACKETS = "[]"  # in the place of a separator
SPACE = "space"
USUAL = (";", "|", ",")
_FEWEST_ODD_LISTS = 3
_BRACKETED = re.compile(r"\[.*\]|\{[^:]*\}|\(.*\)", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")
_JOINT = re.compile(r"\s*[^\w\s]+\s*|\s+")

Option = tuple[str, str]  # that names a separator, and its value for none


def hashable(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set | np.ndarray):
        return tuple(map(str, cell))
    return None if is_empty(cell) else str(cell).strip()


def items_of(cell: Any, separator: str) -> list[str]:
    """Of a cell that is `hashable`."""
    if not isinstance(cell, str):
        return list(cell or ())
    if not _BRACKETED.fullmatch(cell):
        items = [cell] if separator == BRACKETS else cell.split(None if separator == SPACE else separator)
        return [item.strip() for item in items if item.strip()]
    with suppress(ValueError, RecursionError):
        return list(map(str, json.loads(cell)))
    if re.fullmatch(r"[\d.\s]*", inner := cell[1:-1]):  # as numpy prints numbers
        return inner.split()
    return ["".join(parts).strip() for parts in _ITEM.findall(inner)]


def separator_of(cells: Collection[Any], column: str, option: Option = ("data.separator=", "false")) -> str | None:
    """From the different `hashable` cells of a target. None where they are classes, whatever their names hold."""
    filled = [cell for cell in cells if cell is not None]
    if all(isinstance(cell, tuple) or _BRACKETED.fullmatch(cell) for cell in filled):
        return BRACKETS if any(items_of(cell, BRACKETS)[1:] for cell in filled) else None
    if any(isinstance(cell, tuple) and cell[1:] for cell in filled):
        return BRACKETS
    texts = sorted(cell for cell in filled if isinstance(cell, str))
    for separator in USUAL:
        if _joins_labels(texts, separator, column, option):
            return separator
    _check_other_joints(texts, column, option)
    return None


def _joins_labels(texts: list[str], separator: str, column: str, option: Option) -> bool:
    """A label also occurs alone or in other company. The halves of a name such as "Food, Drink" do not."""
    parts = {text: set(map(class_key, items_of(text, separator))) for text in texts}
    company = Counter(item for items in set(map(frozenset, parts.values())) for item in items)
    alone = {item for items in parts.values() if len(items) == 1 for item in items}
    joined = [text for text, items in parts.items() if len(items) > 1]
    lists = [text for text in joined if all(company[item] > 1 for item in parts[text])]
    if not any(parts[text] <= alone for text in lists) and (len(lists) < 10 or (separator == "," and not alone)):
        return False
    if separator != ",":
        return True
    # Halves that never part, though the cell has other labels too, are one name.
    places = {item: tuple(text for text in texts if item in parts[text]) for item in company}
    if names := [text for text in joined if len({places[item] for item in parts[text]}) < len(parts[text])]:
        raise FairattnError(
            f"The target {column!r} is ambiguous: {listing(lists[:1])} looks like two labels, and {listing(names[:1])} "
            f"like a name with a comma. Split at every comma with {option[0]}',', keep each cell as one class "
            f"with {''.join(option)}, or write the lists as JSON."
        )
    return True


def _check_other_joints(texts: list[str], column: str, option: Option) -> None:
    known, joints = set(texts), dict[str, list[str]]()
    for text in texts:
        for joint in set(_JOINT.findall(text)):
            if len(parts := set(text.split(joint))) > 1 and parts <= known:
                joints.setdefault(joint.strip() or SPACE, []).append(text)
    for joint, lists in joints.items():
        if len(lists) >= _FEWEST_ODD_LISTS:
            raise FairattnError(
                f"The target {column!r} seems to join several labels with {joint!r}, as in {listing(lists[:1])}. "
                f"If so, set {option[0]}{joint!r}. If each cell is one class, set {''.join(option)}."
            )
