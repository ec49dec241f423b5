"""Cutting a column of numbers, such as ages, into named ranges."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fairattn.data.values import unify
from fairattn.errors import FairattnError, listing, warn
from fairattn.support.columns import MISSING_MARKS


def checked_edges(edges: Iterable[Any]) -> tuple[float, ...]:
    """The edges as numbers. Raises a ValueError whose text says what they should be."""
    try:
        numbers = tuple(map(float, edges))
    except (TypeError, ValueError, OverflowError):
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)) or any(low >= high for low, high in pairwise(numbers)):
        raise ValueError("the edges must be numbers in rising order, such as 30,50")
    return numbers


def parse_bins(options: Iterable[str]) -> dict[str, tuple[float, ...]]:
    """Read the values of `--bins`.

    Parameters
    ----------
    options : iterable of str
        Each of the form COLUMN=EDGE,EDGE.

    Examples
    --------
    >>> parse_bins(["age=30,50"])
    {'age': (30.0, 50.0)}
    """
    bins = {}
    for option in options:
        column, _, edges = option.rpartition("=")
        try:
            if not column.strip() or column.strip() in bins:
                raise ValueError("name each column once, as in age=30,50")
            bins[column.strip()] = checked_edges(edges.strip("[] ").split(","))
        except ValueError as error:
            raise FairattnError(f"Cannot read --bins {option!r}: {error}.") from None
    return bins


def bin_names(edges: Sequence[float]) -> list[str]:
    """The ranges in rising order. A number that equals an edge belongs to the range above it."""
    shown = [format(edge, ".15g") for edge in edges]
    between = (f"{low} to under {high}" for low, high in pairwise(shown))
    return [f"under {shown[0]}", *between, f"{shown[-1]} and over"]


def binned(cells: Iterable[Any], edges: Sequence[float], column: str) -> np.ndarray:
    """The name of each cell's range, or None where the cell is empty.

    Parameters
    ----------
    cells : iterable
        Numbers, or texts that spell them. Marks such as NA count as empty, with a warning; other text is refused.
    edges : sequence of float
        In rising order.
    column : str
        The column's name, for messages.

    Examples
    --------
    >>> binned([18, "30", 71.5, ""], [30, 50], "age").tolist()
    ['under 30', '30 to under 50', '50 and over', None]
    """
    (texts,), names = unify(cells), bin_names(edges)
    ranges: dict[str | None, str | None] = {None: None}
    marks = []
    for text in dict.fromkeys(texts.tolist()):
        if text is not None and text.casefold() in MISSING_MARKS:
            ranges[text] = None
            marks.append(text)
        elif text is not None:
            try:
                ranges[text] = names[bisect_right(edges, float(text))]
            except ValueError:
                raise FairattnError(
                    f"The column {column!r} is to be cut into bins, and holds {listing([text])}, which is no number. "
                    "Write it as one or leave the cell empty, or use the column without bins."
                ) from None
    if marks:
        warn(f"In {column!r}, {listing(marks)} is no number. Those rows are in none of its bins.")
    return np.array([ranges[text] for text in texts.tolist()], dtype=object)
