"""Several runs' predictions for one test split, matched row by row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.splits.labels import class_named
from fairattn.data.tables.reader import Table
from fairattn.data.values import unify
from fairattn.errors import FairattnError, listing
from fairattn.runs.predictions import inert, sensitive_columns, unit_column

_FIX = "Delete it, and the same train command writes it again"


@dataclass(frozen=True)
class Paired:
    labels: np.ndarray  # places in the list of classes, as are the predictions
    sensitive: dict[str, np.ndarray]
    predictions: dict[Path, np.ndarray]
    units: np.ndarray | None


def read_paired(records: Mapping[Path, tuple[Mapping[str, Any], Mapping[str, Any]]]) -> Paired:
    """Each file comes with the `data` and `test` of its result. One that no longer agrees with them is refused."""
    files = {path: _read(path, *record) for path, record in records.items()}
    first, (wanted, _) = next(iter(files.items()))
    predictions = {path: predicted[_order(rows, wanted, path, first)] for path, (rows, predicted) in files.items()}
    _, labels, *groups = (np.array(column, dtype=object) for column in zip(*wanted, strict=True))
    sensitive, table = dict(zip(records[first][0]["sensitive"], groups, strict=True)), Table(first)
    units = np.array(table.read_columns([name])[0]) if table.has(name := unit_column(sensitive)) else None
    return Paired(labels.astype(np.int64), sensitive, predictions, units)


def _read(path: Path, data: Mapping[str, Any], audit: Mapping[str, Any]) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    """Each row's ID, label and groups, and its prediction."""
    if not path.is_file():
        raise FairattnError(f"{path} is missing. The same train command writes it again.")
    classes = data["classes"]
    names = ["id", "label", "prediction", *map(inert, sensitive_columns(data["sensitive"], classes))]
    ids, labels, predictions, *values = Table(path, names).read_columns(names)
    if len(ids) != audit["n"]:
        raise FairattnError(f"{path} has {len(ids):,} rows, and its run was tested on {audit['n']:,}. {_FIX}.")
    code_of = {spelled: code for code, name in enumerate(classes) for spelled in (name, inert(name))}
    for cell in {*labels, *predictions} - set(code_of):  # as a spreadsheet has saved it
        if (name := class_named(cell or "", classes)) is None:
            raise FairattnError(f"{path} has {listing([cell or ''])}, which is none of its run's classes. {_FIX}.")
        code_of[cell] = code_of[name]
    labels, predictions = ([code_of[cell] for cell in column] for column in (labels, predictions))
    if not math.isclose(np.equal(labels, predictions).mean(), audit["accuracy"], abs_tol=1e-9):
        raise FairattnError(f"{path} was changed: its rows no longer give its run's accuracy. {_FIX}.")
    return list(zip(ids, labels, *(unify(column)[0] for column in values), strict=True)), np.array(predictions)


def _order(rows: list[tuple[Any, ...]], wanted: list[tuple[Any, ...]], path: Path, first: Path) -> list[int]:
    """Where each of the wanted rows is."""
    place = {row: number for number, row in enumerate(rows)}
    if len(place) == len(rows) and place.keys() == set(wanted):
        return [place[row] for row in wanted]
    # IDs that repeat, or that differ because a run had another data.id or file name, leave only the order to go by.
    is_renamed = sorted(str(row[0]) for row in rows) != sorted(str(row[0]) for row in wanted)
    if rows == wanted or (is_renamed and [row[1:] for row in rows] == [row[1:] for row in wanted]):
        return list(range(len(rows)))
    raise FairattnError(
        f"The rows of {path} cannot be matched by ID with those of {first}. Delete the one that was changed, and the "
        "same train command writes it again."
    )
