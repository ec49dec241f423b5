"""Predictions and inferred groups as CSV, in which no user's text can become a spreadsheet formula."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError, explained
from fairattn.support.files import replacing

ROW_KEY = "row_key"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def as_it_was(cell: str) -> str:
    """Before `inert`."""
    return cell[1:] if cell.startswith("'") and inert(cell[1:]) == cell else cell


@contextmanager
def csv_rows(path: Path) -> Iterator[Any]:
    """Yield a function that writes rows."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        yield lambda rows: writer.writerows([inert(cell) for cell in row] for row in rows)


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"probability_{name}" for name in classes]


def titles(kind: str, classes: Sequence[str], answers: np.ndarray) -> list[str]:
    """Of the columns for the "label" or the "prediction". Rows of `answers` have a class, or a state for each label."""
    return [kind] if answers.ndim == 1 else [f"{kind}_{name}" for name in classes]


def _cells(codes: np.ndarray, classes: Sequence[str], probabilities: Iterable[float] = ()) -> list[str]:
    names = [classes[int(codes)]] if codes.ndim == 0 else ["" if state < 0 else str(state) for state in codes.tolist()]
    return [*names, *(f"{value:.6f}" for value in probabilities)]


def prediction_rows(
    named: Iterable[tuple[str, np.ndarray]], classes: Sequence[str], decided: Callable[[np.ndarray], np.ndarray]
) -> Iterator[list[str]]:
    """A header, then a row for each name with its probabilities."""
    no_answers = decided(np.empty((0, len(classes))))
    yield ["id", *titles("prediction", classes, no_answers), *probability_columns(classes)]
    yield from ([name, *_cells(decided(chances), classes, chances)] for name, chances in named)


def sensitive_columns(names: Iterable[str], classes: Sequence[str], others: Sequence[str] = ()) -> list[str]:
    """A sensitive column keeps its name, unless one of the file's usual columns has it, or one of the `others`."""
    taken = {"id", "label", "prediction", ROW_KEY, *map(str.casefold, (*probability_columns(classes), *others))}
    return [f"sensitive_{name}" if name.casefold() in taken else name for name in names]


def labelled_header(labels: np.ndarray, classes: Sequence[str], sensitive: Iterable[str], has_units: bool) -> list[str]:
    answers = [title for kind in ("label", "prediction") for title in titles(kind, classes, labels)]
    groups = sensitive_columns(sensitive, classes, answers)
    return ["id", *answers, *probability_columns(classes), *groups, *([unit_column(groups)] if has_units else [])]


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
    keys: Sequence[str] | None = None,
) -> None:
    linked: list[Any] = [] if units is None else [np.unique(units, return_inverse=True)[1] + 1]
    linked += [] if keys is None else [keys]
    answers = (probabilities > 0.5).astype(int) if labels.shape == probabilities.shape else probabilities.argmax(1)
    rows = zip(ids, labels, answers, probabilities, *sensitive.values(), *linked, strict=True)
    with csv_rows(path) as write:
        write([labelled_header(labels, classes, sensitive, units is not None) + [ROW_KEY] * (keys is not None)])
        write(
            [name, *_cells(label, classes), *_cells(answer, classes, chances), *groups]
            for name, label, answer, chances, *groups in rows
        )


def write_test_rows(path: Path, rows: Split, probabilities: np.ndarray, classes: Sequence[str]) -> None:
    write_predictions(path, rows.ids, rows.labels, probabilities, classes, rows.sensitive, rows.units, rows.row_keys)


def write_inferred_groups(path: Path, splits: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
    """By split: the rows' ids, labels and groups."""
    with csv_rows(path) as write:
        write([["split", "id", "label", "group"]])
        for split, columns in splits.items():
            write([split, *row] for row in zip(*columns, strict=True))


def read_inferred_groups(path: Path, split: str, ids: np.ndarray) -> np.ndarray:
    problems = OSError, ValueError, KeyError, TypeError, csv.Error
    with explained(f"Cannot read {path}", "Restore it from a copy", *problems):
        table = csv.DictReader(io.StringIO(path.read_bytes().decode(), newline=""))
        rows = [(row["id"], int(row["group"])) for row in table if row["split"] == split]
    if [name for name, _ in rows] != ["" if name is None else str(inert(name)) for name in ids]:
        raise FairattnError(f"The {split} rows are no longer those in {path}. Point data.root at the run's own data.")
    return np.array([group for _, group in rows])
