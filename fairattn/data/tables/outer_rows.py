"""Rows that a spreadsheet's author puts around the cases: units below the header, and totals at the end."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from fairattn.data.tables.reader import Table
from fairattn.data.values import is_empty
from fairattn.errors import FairattnError, listing

_FEWEST_ROWS = 10  # of a usual class; with fewer, a value that occurs once is no surprise


def check_outer_rows(
    table: Table, cells: Mapping[str, list[Any]], classes: Sequence[str], groups: Sequence[str]
) -> None:
    """Such a row has a class of its own, and in another column a value of its own or none."""
    rows = len(cells[classes[0]])
    for row in (0, rows - 2, rows - 1) if rows > _FEWEST_ROWS else ():
        values = {name: cells[name][row] for name in (*classes, *groups)}
        empty = {name for name, cell in values.items() if is_empty(cell)}
        lone = {name for name, cell in values.items() if name not in empty and cells[name].count(cell) == 1}
        is_odd = lone & set(classes) and ((lone | empty) & set(groups) or set(classes) <= lone)
        if is_odd and len(lone | empty) > 1 and len(set(map(str, cells[classes[0]]))) <= rows / _FEWEST_ROWS + 2:
            line, _ = next(islice(table.numbered_rows(classes), row, None))
            raise FairattnError(
                f"{table.path}, line {line}, has {listing(values[name] for name in values if name in lone)}, unlike "
                f"the other rows, so it looks like a row of {'totals' if row else 'units'}. Take that row out."
            )
