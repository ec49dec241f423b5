"""Which trial of a grid stands for its entry: the choice, with all scored on the same groups, and its record."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.tables.reader import Table
from fairattn.errors import FairattnError, warn
from fairattn.experiments.boards.pairing import Row, places_of
from fairattn.groups.selection import Scores, choose, group_score, scores
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result
from fairattn.support.files import check_format, read_json, write_json

FORMAT, NAME = 1, "comparison.json"
_ON_ANY_RUN = "worst_class"


def read_comparison(folder: Path) -> dict[str, dict[str, Any]]:
    """By entry: its `trials` (folder: overrides), the `chosen` and the `group_chosen` one, and its `failures`."""
    if not (path := folder / NAME).is_file():
        return {}
    check_format(content := read_json(path), FORMAT, path)
    entries, keys = content.get("entries"), {"trials", "chosen", "group_chosen", "failures"}
    if not isinstance(entries, dict) or not all(isinstance(e, dict) and keys <= set(e) for e in entries.values()):
        raise FairattnError(f"{path} is damaged. Delete it and run the same compare command again.")
    return entries


def record_entry(folder: Path, name: str, entry: dict[str, Any]) -> None:
    write_json(folder / NAME, {"format": FORMAT, "entries": read_comparison(folder) | {name: entry}})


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
    if criterion in ("worst_inferred_group", "group_score"):
        try:
            rivals = _on_same_groups({name: RunFolder(trials[name].path) for name in rivals}, criterion) or rivals
        except FairattnError as error:
            warn(f"The trials are compared by their worst class, since they cannot be on the same groups. {error}")
            criterion = _ON_ANY_RUN
    return choose(rivals, criterion, len(next(iter(trials.values())).record["data"]["classes"]))


def _on_same_groups(folders: Mapping[str, RunFolder], criterion: str) -> Mapping[str, Scores] | None:
    """Each trial's mean score over all trials' groups, if those differ. On its own, it would gain from easy ones."""
    if missing := [folder.path for folder in folders.values() if not folder.inferred_groups.is_file()]:
        raise FairattnError(f"{missing[0]} stores none, as no run does that guessed them from group labels.")
    rows = _read(next(iter(folders.values())).inferred_groups, "group")[0]
    partitions = [_codes(_read(folder.inferred_groups, "group", rows)[1]) for folder in folders.values()]
    if all(np.array_equal(groups, partitions[0]) for groups in partitions):
        return None
    rivals = {}
    for name, folder in folders.items():
        cells = _read(folder.validation_predictions, "prediction", rows)[1]
        truth, said = np.split(_codes([label for _, label in rows] + cells), 2)
        each = [
            scores(said, truth, groups) | {"group_score": group_score(said, truth, groups)} for groups in partitions
        ]
        rivals[name] = each[0] | {criterion: float(np.mean([own[criterion] for own in each]))}
    return rivals


def _codes(cells: list[str]) -> np.ndarray:
    """Numbered as they first appear, so that equal partitions have equal codes."""
    return pd.Series(cells, dtype=object).factorize(use_na_sentinel=False)[0]


def _read(path: Path, column: str, wanted: list[Row] | None = None) -> tuple[list[Row], list[str]]:
    """The validation rows' IDs and labels, and their cells in `column`, in the order of the `wanted` ones."""
    names = ["id", "label", column, "split"] if column == "group" else ["id", "label", column]
    kept = [row for row in Table(path, names).rows(names) if row[3:] in ([], ["validation"])]
    rows = [tuple(row[:2]) for row in kept]
    if not (places := places_of(wanted or rows, rows)):
        raise FairattnError(f"The validation rows of {path} are not those of the other files.")
    return rows, [kept[place][2] for place in places]
