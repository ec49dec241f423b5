"""Cutting a column of numbers, such as ages, into named ranges."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fairattn.data.cells import as_floats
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
    """The values of `--bins`, such as age=30,50."""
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
    """The name of each cell's range, or None where it is empty. A mark such as NA is empty too, with a warning."""
    (texts,) = unify(cells)
    if marks := [text for text in dict.fromkeys(texts) if text and text.casefold() in MISSING_MARKS]:
        warn(f"In {column!r}, {listing(marks)} is no number. Those rows are in none of its bins.")
    numbers, names = as_floats(texts.tolist(), column), np.array([*bin_names(edges), None], dtype=object)
    return names[np.where(np.isnan(numbers), -1, np.searchsorted(np.array(edges, float), numbers, side="right"))]
