"""inferred-groups.csv: the group that a method gave each training and validation row."""

import csv
from pathlib import Path

import numpy as np

from fairattn.errors import FairattnError, first_line
from fairattn.runs.predictions import csv_rows, inert


def write_inferred_groups(path: Path, splits: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
    """By split: the rows' ids, labels and groups."""
    with csv_rows(path) as write:
        write([["split", "id", "label", "group"]])
        for split, columns in splits.items():
            write([split, *row] for row in zip(*columns, strict=True))


def read_inferred_groups(path: Path, split: str, ids: np.ndarray) -> np.ndarray:
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = [(row["id"], int(row["group"])) for row in csv.DictReader(file) if row["split"] == split]
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        raise FairattnError(f"Cannot read {path}: {first_line(error)}. Restore it from a copy.") from error
    if [name for name, _ in rows] != ["" if name is None else str(inert(name)) for name in ids]:
        raise FairattnError(f"The {split} rows are no longer those in {path}. Point data.root at the run's own data.")
    return np.array([group for _, group in rows])
