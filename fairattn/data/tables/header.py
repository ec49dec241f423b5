"""Which of a table's first rows is its header."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fairattn.data.values import column_key, is_empty

SEARCHED_ROWS = 50


class Header(NamedTuple):
    place: int
    expected_names: int  # how many of those that the caller looks for it has
    names: int


def find_header(rows: Sequence[Sequence[Any]], expected: set[str]) -> Header:
    """The row with most of the expected names, or else the first that is as wide as the rows below it."""
    rows = rows[:SEARCHED_ROWS]
    filled = [sum(not is_empty(cell) for cell in row) for row in rows]
    if not any(filled):
        return Header(0, 0, 0)
    matches = [len(expected & {column_key(cell) for cell in row}) if expected else 0 for row in rows]
    usual = max(Counter(filter(None, filled)).items(), key=lambda item: (item[1], item[0]))[0]
    # A title has fewer cells than the rows below it; a header may lack one, above an index.
    first_wide = next(
        place for place, count in enumerate(filled) if count >= usual or 1 < count == usual - 1 < len(rows[place])
    )
    place = matches.index(max(matches)) if max(matches) else first_wide
    # One name, in the midst of rows as wide as its own, is a cell that happens to say "text".
    if matches[place] == 1 and place > first_wide and 1 < filled[place] <= filled[place - 1]:
        place = first_wide
    return Header(place, matches[place], filled[place])
