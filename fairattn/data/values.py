"""When two cells name the same label, group or column."""

import ast
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

# "007" and "1e3" may be codes, and "1,000" could be one or a thousand: all stay text. Programs write 1.0e+03.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,30})(\.\d{0,30}|,(\d{1,2}|\d{4,30})|(?<=\b0),\d{3})?([eE][+-]\d\d)?", re.ASCII)
# Invisible marks go, and the full-width letters of East Asian keyboards become plain ones.
_PLAIN = dict.fromkeys(map(ord, "\ufeff\u200b")) | {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.translate(_PLAIN)).split())


def column_key(name: object) -> str:
    return "" if name is None else tidy(str(name)).casefold()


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
    """A cell that is a list, or spells one as CSV has it. "[30, 50]" may be a range, and stays text."""
    if isinstance(cell, list | tuple | np.ndarray):
        return list(cell)
    if type(cell) is str and cell.startswith("[") and cell.endswith("]") and len(cell) < 10_000:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = ast.literal_eval(cell)
            if isinstance(items, list) and (len(items) < 2 or all(type(item) is str for item in items)):
                return items
    return None


def unwrapped(cells: Any) -> Any:
    """Labelling tools write one label as a list of one, and none as an empty list."""
    first = next((cell for cell in cells if not is_empty(cell)), None)
    if as_list(first) is None or any(items and items[1:] for items in map(as_list, cells)):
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
    spellings: Counter[str] = Counter()
    for value, count in counts.items():
        if (text := plain[value]) is not None:
            spellings[text] += count
    usual = {text.casefold(): text for text in sorted(spellings, key=lambda text: (spellings[text], text))}
    chosen = {value: text and usual[text.casefold()] for value, text in plain.items()}
    return [np.array([chosen[value] for value in column], dtype=object) for column in written]


def as_number(text: str | None) -> int | float | str | None:
    """Canonical text as the number it spells, if any."""
    if text is None or not _NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() else float(text.replace(",", "."))


def in_order(names: Iterable[str]) -> list[str]:
    """Numbers by size, then words by alphabet."""

    def key(name: str) -> tuple[int, float, str, str]:
        number = as_number(name)
        return (0, number, "", name) if isinstance(number, int | float) else (1, 0, name.casefold(), name)

    return sorted(set(names), key=key)


def class_key(typed: str) -> str:
    """What a class's name, as the user typed it, has in common with the casefolded label."""
    return (canonical(typed) or "").casefold()
