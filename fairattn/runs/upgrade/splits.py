"""How each release read data and drew splits.

Rules 4 draw and link rows as `drawing.py` and `units.py` here do, take the second of two classes for the positive one,
and leave out of a repair only the very inputs that its original has seen.
Rules 3 also never guess that a target's cells are lists. Rules 2 also read labels as they are written, with no
ClassLabel names, and link only equal inputs and data.split_by, within the training rows. Rules 1 also know fewer names
of splits and no column of them, draw equal inputs apart, and merge class folders across case.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fairattn.data.config import DataConfig
from fairattn.data.loading import read_parts
from fairattn.data.sources import folders, hub, layout, table_files
from fairattn.data.splits.assemble import labelled_rows, of_chosen_classes, pooled
from fairattn.data.splits.linking import finds_units
from fairattn.data.splits.names import usual_split
from fairattn.data.splits.parts import SPLITS, Part, Rows, Splits
from fairattn.data.splits.split_column import REVIEW
from fairattn.data.tables.reader import Table, is_table
from fairattn.data.values import as_list, column_key, unwrapped
from fairattn.errors import FairattnError
from fairattn.runs.folder import RunFolder
from fairattn.runs.seen_rows import SeenRows, unseen_splits, without
from fairattn.runs.upgrade.drawing import drawn_splits
from fairattn.runs.upgrade.labels import with_earlier_labels
from fairattn.runs.upgrade.records import DATA, DATA_BEFORE_TEST, RULES, rules_of
from fairattn.runs.upgrade.units import linked


class Reading(NamedTuple):
    """The steps from data to splits. The defaults are today's."""

    split_files: table_files.FindFiles = layout.split_files
    split_folders: Callable[[Path], dict[str, Path]] = layout.split_folders
    by_split: Callable[[Any], dict[str, Any]] = hub.by_split
    parts: Callable[[DataConfig, Any], dict[str, Part]] = read_parts
    rows: Callable[[dict[str, Part], DataConfig], Rows] = labelled_rows
    splits: Callable[[Rows, DataConfig, SeenRows | None], Splits] = unseen_splits


def reading_of(folder: RunFolder | None) -> Reading:
    """That with which the folder's run began."""
    rules = rules_of(folder)
    if rules == RULES:
        return Reading()
    if rules > 2:
        rows = _rows_without_guessed_lists if rules == 3 else _earlier_rows
        return Reading(rows=rows, splits=partial(_splits, rules))
    names = Reading(_usual_files, _usual_folders, _usual_splits) if rules == 1 else Reading()
    return names._replace(
        parts=partial(_parts, rules, names), rows=partial(_rows, rules), splits=partial(_splits, rules)
    )


def with_earlier_positive(folder: RunFolder | None, splits: Splits) -> Splits:
    is_unnamed = splits.positive is None and len(splits.classes) == 2 and not splits.is_multi_label
    return replace(splits, positive=splits.classes[1]) if is_unnamed and rules_of(folder) < RULES else splits


def with_earlier_keys(folder: RunFolder, seen: SeenRows | None) -> SeenRows | None:
    """Release 98c4dcb recorded only the keys of the inputs. `seen` is what the run's data tell, if they are there."""
    with suppress(OSError, ValueError, EOFError):
        recorded = SeenRows(np.load(folder.seen_rows.with_suffix(".npy")))
        return recorded if seen is None else seen | recorded
    return seen


def rows_left_out(folder: RunFolder, seen: SeenRows | None) -> SeenRows | None:
    """Those that a repair's original has `seen`. An earlier repair kept them in, and so knows of none."""
    return seen if rules_of(folder) > 2 else None


def upgraded_identity(folder: RunFolder, stored: dict[str, Any], current: dict[str, str], data: Any) -> dict[str, Any]:
    """The first runs had one fingerprint for all splits, and met a broken test picture only after training."""
    has_one = stored.get("format") == 1 and DATA_BEFORE_TEST not in stored
    if has_one and stored.get(DATA, current[DATA]) != current[DATA] and getattr(data, "skip_broken_images", False):
        reading, config = reading_of(folder), data.model_copy(update={"skip_broken_images": False})
        with suppress(FairattnError):
            whole = reading.splits(reading.rows(reading.parts(config, None), config), config, None)
            whole = with_earlier_positive(folder, whole)
            if whole.fingerprint() == stored[DATA]:
                return stored | {DATA_BEFORE_TEST: whole.fingerprint_before_test()}
    return stored


def _usual_files(root: Path) -> dict[str, list[Path]]:
    if root.is_file():
        return {"train": [root]}
    tables = [path for path in layout.entries(root) if path.is_file() and is_table(path)]
    named = {path: set(map(usual_split, re.split(r"[^A-Za-z]+", path.name))) - {None} for path in tables}
    files = {split: paths for split in SPLITS if (paths := [path for path in tables if named[path] == {split}])}
    if "train" in files:
        return files
    return {"train": tables} if len(tables) == 1 else layout.split_files(root)


def _usual_names(names: Iterable[Any]) -> dict[str, Any]:
    return {split: name for name in names if (split := usual_split(str(name).strip()))}


def _usual_folders(root: Path) -> dict[str, Path]:
    names = _usual_names(path.name for path in sorted(root.iterdir()) if path.is_dir())
    return {split: root / names[split] for split in SPLITS if split in names} if "train" in names else {"train": root}


def _usual_splits(datasets: Any) -> dict[str, Any]:
    if isinstance(datasets, Mapping):
        datasets = {split: datasets[name] for split, name in _usual_names(datasets).items()}
    return hub.by_split(datasets)


class _NumberedTable(Table):
    def with_class_names(self, name: str, cells: list[Any]) -> list[Any]:
        return cells


def _without_guesses(config: DataConfig, rules: int) -> DataConfig:
    changes = {"separator": False, "split_by": config.split_by or False}
    return config.model_copy(update=changes | ({"split_column": False} if rules == 1 else {}))


def _parts(rules: int, names: Reading, config: DataConfig, data: Any) -> dict[str, Part]:
    config = _without_guesses(config, rules)
    if data is None and config.name == "table":
        return table_files.read(config, names.split_files, _NumberedTable)
    if data is None and config.name == "folder":
        return folders.read(config, names.split_folders)
    if data is None and "/" in config.name:
        data = hub.download(config.name, config.subset)
    return read_parts(config, None if data is None else names.by_split(data))


def _earlier_rows(parts: dict[str, Part], config: DataConfig) -> Rows:
    return labelled_rows(*with_earlier_labels(parts, config))


def _rows_without_guessed_lists(parts: dict[str, Part], config: DataConfig) -> Rows:
    return _earlier_rows(parts, config.model_copy(update={"separator": config.separator or False}))


def _as_written(cells: np.ndarray) -> np.ndarray:
    """A list of one label now stands for that label. Inside a second list, it stands for itself."""
    if unwrapped(cells) is cells:
        return cells
    return np.fromiter((cell if as_list(cell) is None else [cell] for cell in cells), object)


def _rows(rules: int, parts: dict[str, Part], config: DataConfig) -> Rows:
    def as_read_then(part: Part) -> Part:
        ignored = {name for name in part.marks if column_key(name) == REVIEW} - set(config.split_columns)
        marks = {name: cells for name, cells in part.marks.items() if name not in ignored}
        sensitive = {name: _as_written(cells) for name, cells in part.sensitive.items()}
        return replace(part, labels=_as_written(part.labels), sensitive=sensitive, marks=marks)

    if rules == 1:  # the names of class folders were merged as a table's cells are
        config = config.model_copy(update={"name": "table"})
    return _earlier_rows({name: as_read_then(part) for name, part in parts.items()}, _without_guesses(config, rules))


def _splits(rules: int, rows: Rows, config: DataConfig, seen: SeenRows | None) -> Splits:
    """Before rules 3, no row was left out for being `seen`."""
    if rules > 2 and seen is not None:
        is_seen = SeenRows(seen.keys).likeness(Part.join(list(rows.parts.values())).inputs)[0]
        if is_seen.any():
            rows.dropped["rows that the model was trained or chosen on"] = int(is_seen.sum())
        rows = replace(rows, parts=without(rows.parts, is_seen))
    rows = pooled(of_chosen_classes(rows, config), config)
    if rules == 1:
        train = rows.parts["train"]
        rows = replace(rows, parts=rows.parts | {"train": replace(train, units=np.arange(len(train)))})
    return drawn_splits(linked(rows, config) if rules > 2 and finds_units(config) else rows, config)
