"""A column that says which split each row is in."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fairattn.data.config import DataConfig
from fairattn.data.splits.names import assign, names_a_split
from fairattn.data.splits.parts import SPLITS, Part
from fairattn.data.units import columns as unit_columns
from fairattn.data.values import column_key, is_empty, unify
from fairattn.data.vocabulary import words_of
from fairattn.errors import FairattnError, listing, warn
from fairattn.support.console import note

_SEARCHED_ROWS = 50
REVIEW, _ACCEPTED, _REVIEWS = "answer", "accept", {"accept", "reject", "ignore"}  # as Prodigy marks rows
_MOST_VALUES, _LONGEST_VALUE = 12, 30
_TELLING = {"split", "splits", "partition"}


def _flagged_split(column: str) -> str | None:
    """The split of a column such as is_test."""
    words = [word for word in words_of(column) if word not in ("is", "in", "for", "set")]
    return next(iter(assign(words)), None) if len(words) == 1 else None


def meaning(column: str, values: Collection[str], *, is_named: bool = False) -> dict[str, str] | None:
    """The split that each value stands for, if the column marks splits. The user may have named it as one that does."""
    flagged = _flagged_split(column)
    # is_valid may be about the row's quality, and a bare `test` may be an examination.
    is_plain = is_named or (flagged != "validation" and "is" in words_of(column))
    if flagged and is_plain and set(values) == {"0", "1"}:
        return {"1": flagged, "0": "test" if flagged == "train" else "train"}
    if not is_named and (len(values) > _MOST_VALUES or any(len(value) > _LONGEST_VALUE for value in values)):
        return None
    splits = {value: split for split, names in assign(values, pooled=True).items() for value in names}
    if is_named:
        return splits or None
    is_telling = len(splits) >= len(values) * (0.5 if _TELLING & set(words_of(column)) else 0.7)
    return splits if is_telling and len(set(splits.values())) > 1 else None


def columns_to_read(columns: Sequence[str], first_rows: Iterable[Sequence[Any]], config: DataConfig) -> list[str]:
    """Those of a table's columns that may decide splits. Whether they do shows only once they are read."""
    keys = Counter(map(column_key, columns))
    named = [name for name in config.split_columns if column_key(name) in keys]
    used = {"", *map(column_key, (*config.targets, config.image, *config.text, *config.sensitive, *named))}
    rows = list(first_rows)
    named += [name for name in columns if column_key(name) == REVIEW and keys[REVIEW] == 1]
    named += unit_columns.candidates(columns, rows, [*used, REVIEW]) if config.split_by is None else []
    if config.split_column is not None or config.split == "random":
        return named
    cells = list(zip(*rows[:_SEARCHED_ROWS], strict=True)) or [()] * len(columns)
    return named + [
        column
        for column, values in zip(columns, cells, strict=True)
        if column_key(column) not in {*used, column_key(config.id)}
        and keys[column_key(column)] == 1
        and column not in named
        if _TELLING & set(words_of(column)) or _flagged_split(column) or any(map(_is_mark, values))
    ]


def _is_mark(cell: Any) -> bool:
    return isinstance(cell, str) and not is_empty(cell) and len(cell) <= _LONGEST_VALUE and names_a_split(cell)


def _marks(part: Part, config: DataConfig) -> tuple[str, np.ndarray, dict[str, str]] | None:
    marking = []
    is_open = config.split_column is None and config.split == "official"
    for column in (name for name in part.marks if name == config.split_column or (is_open and name != config.split_by)):
        (cells,) = unify(part.marks[column])
        values = sorted(set(cells) - {None})
        if splits := meaning(column, values, is_named=column == config.split_column):
            marking.append((column, cells, splits))
        elif column == config.split_column:
            raise FairattnError(
                f"data.split_column is {column!r}, which holds {listing(values, 6) or 'nothing'}. Write train, "
                "validation or test in it. To keep rows of one value together instead, use data.split_by."
            )
        elif _TELLING & set(words_of(column)) and len(values) > 1:
            warn(
                f"The column {column!r} is not used, because {listing(values, 6)} do not say which split a row is "
                "in. If they should, write train, validation or test. data.split_column=false ends this warning."
            )
    if len(marking) > 1:
        raise FairattnError(
            f"Each of {listing(sorted(column for column, *_ in marking))} could say which split a row is in. Choose "
            "with data.split_column=COLUMN, or ignore them with data.split_column=false."
        )
    return marking[0] if marking else None


def _accepted(part: Part, config: DataConfig, dropped: Counter[str]) -> Part:
    """A rejected row has a label that its reviewer marking wrong. Where the review is the target, it is a class."""
    column = next((name for name in part.marks if column_key(name) == REVIEW), None)
    if column is None or not set(cells := unify(part.marks[column])[0]) <= {*_REVIEWS, None}:
        return part
    unwanted = {"ignore"} if column_key(config.target) == REVIEW else _REVIEWS - {_ACCEPTED}
    kept = np.flatnonzero([cell not in unwanted for cell in cells])
    if count := len(part) - len(kept):
        dropped["rows that their reviewer rejected or ignored"] += count
        warn(f"{count:,} rows are left out, because their {column!r} is {' or '.join(sorted(unwanted & set(cells)))}.")
    return part.select(kept) if count else part


def as_marked(parts: Mapping[str, Part], config: DataConfig, dropped: Counter[str]) -> dict[str, Part]:
    """The rows in the splits that their own cells name."""
    for key in ("split_column", "split_by"):
        if (column := getattr(config, key)) and not any(column in part.marks for part in parts.values()):
            raise FairattnError(f"data.{key} is {column!r}, and these data have no such column. Correct or remove it.")
    pieces: dict[str, list[Part]] = {}
    for name, part in ((name, _accepted(part, config, dropped)) for name, part in parts.items()):
        # Rows of a test file are never moved into training on a guess.
        if (name != "train" and not config.split_column) or (marks := _marks(part, config)) is None:
            pieces.setdefault(name, []).append(part)
            continue
        column, cells, splits = marks
        if not config.split_column:
            note(f"The splits are as {column!r} marks them. data.split_column=false ignores that.")
        destination = np.array([splits.get(cell, "") for cell in cells])
        for split in dict.fromkeys(splits.values()):
            pieces.setdefault(split, []).append(part.select(np.flatnonzero(destination == split)))
        if len(others := cells[destination == ""]):
            dropped["rows that are marked for no split"] += len(others)
            shown = listing(sorted({cell or "" for cell in others}), 6)
            warn(f"{len(others):,} rows are left out, because {shown} in {column!r} is not train, validation or test.")
    return {split: Part.join(pieces[split]) for split in SPLITS if split in pieces}
