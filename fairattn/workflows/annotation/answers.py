"""Reading the answers: from the filled copies of a sheet, or from any table of IDs and groups."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fairattn.data.tables.reader import Table, is_table
from fairattn.data.values import as_text, canonical
from fairattn.errors import FairattnError, listing
from fairattn.runs.predictions import inert
from fairattn.workflows.annotation.attributes import CANNOT_TELL, answer_key
from fairattn.workflows.annotation.draw import DRAW, Draw

ID = "id"
Cells = Iterable[tuple[str, Sequence[Any]]]  # where each row stands, and its ID and answers
Given = dict[tuple[str, str], str]  # by ID and attribute


def _loosely(name: str) -> str:
    """What is left of an ID that a spreadsheet took for a number, or wrote in another case."""
    return (canonical(re.sub(r"^0+(?=\d)", "", name.strip().removeprefix("'"))) or "").casefold()


def id_finder(ids: Iterable[str]) -> Callable[[Any], str | None]:
    """From a cell to the ID that it spells, where that is one and only one."""
    exact = {spelling: name for name in ids for spelling in (inert(name), name)}
    loose: dict[str, str | None] = {}

    def find(cell: Any) -> str | None:
        if (text := as_text(cell)) in exact:
            return exact[text]
        if not loose:
            for name in set(exact.values()):
                key = _loosely(name)
                loose[key] = None if key in loose else name
        return loose.get(_loosely(text))

    return find


def cells_of(table: Table, names: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    return ((f"{table.path}, line {line}", cells) for line, cells in table.numbered_rows([ID, *names]))


def gathered(answers: Iterable[tuple[str, str, str, str]]) -> Given:
    """From each answer's place, ID, attribute and value. A row may be answered again, but not otherwise."""
    first: dict[tuple[str, str], tuple[str, str]] = {}
    for place, name, attribute, value in answers:
        earlier_place, earlier = first.setdefault((name, attribute), (place, value))
        if earlier != value and answer_key(earlier) != answer_key(value):
            raise FairattnError(
                f"The row {listing([name])} has two answers for {attribute!r}: {earlier!r} in {earlier_place}, and "
                f"{value!r} in {place}. Keep one of them."
            )
    return {key: value for key, (_, value) in first.items()}


def copies_in(folder: Path) -> list[Path]:
    """sheet.csv, and what a browser or a spreadsheet saves beside it, such as "sheet (1).csv" or sheet.xlsx."""
    tables = (path for path in folder.iterdir() if path.is_file() and is_table(path))
    return sorted(path for path in tables if path.name != DRAW and path.suffix != ".txt")


def sheet_answers(files: Iterable[Path], draw: Draw) -> Given:
    """Each is one of the attribute's values as the draw spells it, or CANNOT_TELL."""
    find = id_finder(draw.sheet_ids)
    spelled = {
        attribute: {answer_key(value): value for value in (*values, CANNOT_TELL)}
        for attribute, values in draw.attributes.items()
    }

    def answers(file: Path) -> Iterator[tuple[str, str, str, str]]:
        table = Table(file, [ID, *spelled])
        table.say_unread()
        for place, (cell, *cells) in cells_of(table, list(spelled)):
            keys = list(map(answer_key, cells))
            if (name := find(cell)) is None and (as_text(cell) or any(keys)):
                raise FairattnError(
                    f"{place}, has the row {listing([as_text(cell)])}, which this sheet did not draw. Either the file "
                    "is of another sheet, or a spreadsheet changed the ID. Mend the ID, or take the row out."
                )
            for (attribute, values), key, written in zip(spelled.items(), keys, cells, strict=True):
                if key and key not in values:
                    raise FairattnError(
                        f"{place}, answers {listing([as_text(written)])} for {attribute!r} in the row "
                        f"{listing([name])}. Write one of {listing(values.values(), 40)}."
                    )
                if key and name is not None:
                    yield place, name, attribute, values[key]

    return gathered(answer for file in files for answer in answers(file))
