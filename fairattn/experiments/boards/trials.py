"""Choosing among a grid's finished trials by the one rule of selection, with all of them scored on the same groups."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from fairattn.data.tables.reader import Table
from fairattn.errors import FairattnError, warn
from fairattn.groups.selection import Scores, choose, group_score, scores
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result

_ON_INFERRED_GROUPS = ("worst_inferred_group", "group_score")
_ON_ANY_RUN = "worst_class"

Rows = list[tuple[str, str]]  # IDs and labels


def choose_trial(trials: Mapping[str, Result], *, on_true_groups: bool = False) -> str | None:
    """`on_true_groups` chooses among the checkpoints that `train.also_select_on_groups` added."""
    outcomes = {name: run.record["group_selected"] if on_true_groups else run.record for name, run in trials.items()}
    selections = {name: outcome["selection"] for name, outcome in outcomes.items() if outcome}
    if len(selections) < 2:
        return next(iter(selections), None)
    rivals: Mapping[str, Scores] = {name: selection["validation"] for name, selection in selections.items()}
    criterion, *others = {selection["criterion"] for selection in selections.values()}
    if others or any(criterion not in rival for rival in rivals.values()):  # such as "last"
        criterion = _ON_ANY_RUN
    if criterion in _ON_INFERRED_GROUPS:
        try:
            rivals = _on_the_same_groups({name: RunFolder(trials[name].path) for name in rivals}, rivals, criterion)
        except FairattnError as error:
            warn(f"The trials are compared by their worst class, since they cannot be on the same groups. {error}")
            criterion = _ON_ANY_RUN
    return choose(rivals, criterion, len(next(iter(trials.values())).record["data"]["classes"]))


def _on_the_same_groups(
    folders: Mapping[str, RunFolder], stored: Mapping[str, Scores], criterion: str
) -> Mapping[str, Scores]:
    """Each trial's mean score over all trials' groups. On its own alone, it would gain from having easy ones."""
    if missing := [folder.path for folder in folders.values() if not folder.inferred_groups.is_file()]:
        raise FairattnError(f"{missing[0]} stores none, as no run does that guessed them from group labels.")
    rows = _read(next(iter(folders.values())).inferred_groups, "group")[0]
    partitions = [_codes(_in_order(folder.inferred_groups, "group", rows)) for folder in folders.values()]
    if all(np.array_equal(groups, partitions[0]) for groups in partitions):
        return stored
    rivals, names = {}, [label for _, label in rows]
    for name, folder in folders.items():
        labels, predictions = np.split(_codes(names + _in_order(folder.validation_predictions, "prediction", rows)), 2)
        each = [
            group_score(predictions, labels, groups)
            if criterion == "group_score"
            else scores(predictions, labels, groups)[criterion]
            for groups in partitions
        ]
        rivals[name] = scores(predictions, labels) | {criterion: float(np.mean(each))}
    return rivals


def _codes(cells: list[str]) -> np.ndarray:
    """Numbered as they first appear, so that equal partitions have equal codes."""
    return pd.Series(cells, dtype=object).factorize(use_na_sentinel=False)[0]


def _read(path: Path, column: str) -> tuple[Rows, list[str]]:
    """The validation rows, and their cells in `column`."""
    if not path.is_file():
        raise FairattnError(f"{path} is missing.")
    names = ["id", "label", column, "split"] if column == "group" else ["id", "label", column]
    cells = zip(*Table(path, names).read_columns(names), strict=True)
    kept = [row for row in cells if row[3:] in ((), ("validation",))]
    if not kept:
        raise FairattnError(f"{path} has no validation rows.")
    return [(row[0], row[1]) for row in kept], [row[2] for row in kept]


def _in_order(path: Path, column: str, wanted: Rows) -> list[str]:
    rows, cells = _read(path, column)
    if rows == wanted:
        return cells
    by_row = dict(zip(rows, cells, strict=True))
    if not len(by_row) == len(rows) == len(wanted) or by_row.keys() != set(wanted):
        raise FairattnError(f"The validation rows of {path} are not those of the other files.")
    return [by_row[row] for row in wanted]
