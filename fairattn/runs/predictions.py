"""Predictions as CSV, in which no user's text can become a spreadsheet formula."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.files import replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


@contextmanager
def csv_rows(path: Path) -> Iterator[Any]:
    """Yield a function that writes rows."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        yield lambda rows: writer.writerows([inert(cell) for cell in row] for row in rows)


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"probability_{name}" for name in classes]


def prediction_cells(probabilities: np.ndarray, classes: Sequence[str]) -> Iterator[list[str]]:
    for row in probabilities:
        yield [classes[row.argmax()], *(f"{value:.6f}" for value in row)]


def prediction_rows(found: Iterable[tuple[str, np.ndarray]], classes: Sequence[str]) -> Iterator[list[str]]:
    """A header, then a row for each name with its probabilities."""
    yield ["id", "prediction", *probability_columns(classes)]
    yield from ([name, *next(prediction_cells(probabilities[None], classes))] for name, probabilities in found)


def sensitive_columns(names: Iterable[str], classes: Sequence[str]) -> list[str]:
    """A sensitive column keeps its name, unless one of the file's own columns has it."""
    taken = {name.casefold() for name in ("id", "label", "prediction", *probability_columns(classes))}
    return [f"sensitive_{name}" if name.casefold() in taken else name for name in names]


def labelled_header(classes: Sequence[str], sensitive: Collection[str], has_units: bool) -> list[str]:
    groups = sensitive_columns(sensitive, classes)
    return ["id", "label", "prediction", *probability_columns(classes), *groups, *[unit_column(groups)] * has_units]


def unit_column(groups: Collection[str]) -> str:
    return "unit_id" if "unit" in map(str.casefold, groups) else "unit"


def write_predictions(
    path: Path,
    ids: np.ndarray,
    labels: np.ndarray,
    probabilities: np.ndarray,
    classes: Sequence[str],
    sensitive: Mapping[str, np.ndarray],
    units: np.ndarray | None = None,
) -> None:
    linked = [] if units is None else [np.unique(units, return_inverse=True)[1] + 1]
    rows = zip(ids, labels, prediction_cells(probabilities, classes), *sensitive.values(), *linked, strict=True)
    with csv_rows(path) as write:
        write([labelled_header(classes, sensitive, units is not None)])
        write([name, classes[label], *cells, *groups] for name, label, cells, *groups in rows)
