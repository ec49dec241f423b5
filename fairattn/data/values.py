"""When two cells name the same label, group or column."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from fairattn.errors import FairattnError, suggestion
from fairattn.support.lists import LISTS, different_cells, hashable, is_surely_list, items_of

# "007" and "1e3" may be codes, and "1,000" could be one or a thousand: all stay text. Programs write 1.0e+03.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,30})(\.\d{0,30}|,(\d{1,2}|\d{4,30})|(?<=\b0),\d{3})?([eE][+-]\d\d)?", re.ASCII)
_DECIMAL = re.compile(r"\s*(?![01][.,]0+\b)(?:0|[1-9]\d*)(\.|,(?!\d{3}))(\d+)\s*", re.ASCII)
_ONE_VALUE = re.compile(r"\[\s*(-?[\d.]*|true|false)\s*\]", re.IGNORECASE)
# Invisible marks go, and the full-width letters of East Asian keyboards become plain ones.
_PLAIN = dict.fromkeys(map(ord, "\ufeff\u200b")) | {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.translate(_PLAIN)).split())


def column_key(name: object) -> str:
    return "" if name is None else tidy(str(name)).casefold()


def is_among(name: object, columns: Iterable[object]) -> bool:
    return column_key(name) in map(column_key, columns)


def places_of(name: str, columns: Sequence[str], table: object) -> list[int]:
    """The columns that are spelled so, or else those that are but for case and spacing."""
    if not (places := [place for place, column in enumerate(columns) if column_key(column) == column_key(name)]):
        raise FairattnError(f"{table} has no column {name!r}. {suggestion(name, filter(None, columns))}")
    return [place for place in places if columns[place] == name] or places


def column_names(names: Iterable[str], is_column: Callable[[str], object]) -> list[str]:
    """`a,b` names two columns, unless one has that name."""
    return [part.strip() for name in names for part in ([name] if is_column(name) else name.split(","))]


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value)) or not str(value).strip()


def as_text(cell: Any) -> str:
    return cell.strip() if type(cell) is str else "" if is_empty(cell) else str(cell).strip()


def canonical(value: Any) -> str | None:
    """A cell as a label: 1, 1.0 and TRUE are "1", and empty is None. "NA", "None" and "null" are text."""
    if is_empty(value):
        return None
    text = tidy(str(value))
    if text.casefold() in ("true", "false"):
        return "1" if text.casefold() == "true" else "0"
    if _NUMBER.fullmatch(text):
        digits = format(Decimal(text.replace(",", ".")), "f")
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        return "0" if digits == "-0" else digits
    return text or None


def as_list(cell: Any) -> list[Any] | None:
    """A cell that is a list, or surely spells one. "[30, 50]" may be a range, and stays text."""
    if isinstance(cell, LISTS):
        return list(cell)
    return items_of(cell) if (cell := hashable(cell)) and (is_surely_list(cell) or _ONE_VALUE.fullmatch(cell)) else None


def unwrapped(cells: Any) -> Any:
    """Labelling tools write one label as a list of one, and none as an empty list."""
    lists = [items for cell in different_cells(cells) if (items := as_list(cell)) is not None]
    if not lists or any(items[1:] for items in lists):
        return cells
    return np.fromiter(
        (cell if (items := as_list(cell)) is None else next(iter(items), None) for cell in cells), object
    )


def unify(*columns: Iterable[Any]) -> list[np.ndarray]:
    """The columns as canonical text or None, with each value in its most common case throughout."""
    written = [
        [value if type(value) is str else None if is_empty(value) else str(value) for value in column]
        for column in columns
    ]
    counts = Counter(chain.from_iterable(written))
    plain = {value: canonical(value) for value in counts}
    has_one_spelling = all(count == 1 for count in Counter(filter(None, plain.values())).values())
    if (decimals := _decimals(counts)) and any(_are_codes(set(column), has_one_spelling) for column in written):
        plain |= {value: value.strip().replace(",", ".") for value in decimals}
    spellings = Counter(filter(None, map(plain.get, counts.elements())))
    usual = {text.casefold(): text for text in sorted(spellings, key=lambda text: (spellings[text], text))}
    chosen = {value: text and usual[text.casefold()] for value, text in plain.items()}
    return [np.array([chosen[value] for value in column], dtype=object) for column in written]


def _decimals(texts: Iterable[str | None]) -> dict[str, str]:
    """Each number that has decimals, and those. 0.0 and 1.0 are always the classes 0 and 1."""
    return {text: match[2] for text in texts if text and (match := _DECIMAL.fullmatch(text))}


def _are_codes(column: set[str | None], has_one_spelling: bool) -> bool:
    """Whether zeros at the end are meant: no program writes 345.10 beside 401.9, or 250.0 beside 250 and 345.1."""
    decimals = _decimals(column)
    endings = set(decimals.values())
    if len(set(map(len, endings))) > 1 and any(ending[1:].endswith("0") for ending in endings):
        return True
    is_beside_whole = len(endings) > 1 and any(text[:-2] in column for text in decimals if decimals[text] == "0")
    return is_beside_whole or (has_one_spelling and any(re.search("[1-9]0+$", ending) for ending in endings))


def as_number(text: str | None) -> int | float | str | None:
    """Canonical text as the number it spells, if any."""
    if text is None or not _NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() else float(text.replace(",", "."))


def as_values(names: Collection[str]) -> list[Any]:
    """Numbers as numbers, unless that would make one of 345.1 and 345.10."""
    return list(map(as_number, names)) if all(canonical(name) == name for name in names) else list(names)


def in_order(names: Iterable[str]) -> list[str]:
    """Numbers by size, then words by alphabet."""

    def key(name: str) -> tuple[int, float, str, str]:
        number = as_number(name)
        return (0, number, "", name) if isinstance(number, int | float) else (1, 0, name.casefold(), name)

    return sorted(set(names), key=key)


def class_key(typed: str) -> str:
    """What a class's name, as the user typed it, has in common with the casefolded label."""
    return (canonical(typed) or "").casefold()
