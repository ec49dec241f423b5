"""Models' answers on one test split, matched row by row, and the differences between their figures."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from fairattn.data.splits.labels import class_named
from fairattn.data.tables.reader import Table
from fairattn.data.values import unify
from fairattn.errors import FairattnError, listing
from fairattn.groups.engine.thresholds import predicting
from fairattn.metrics.uncertainty.paired import paired_differences
from fairattn.runs.folder import RunFolder
from fairattn.runs.predictions import inert, probability_columns, sensitive_columns, unit_column
from fairattn.runs.result import Result
from fairattn.support.columns import encode_groups

Row = tuple[Any, ...]
_FIX = "Delete it, and the same train command writes it again"
_LEAST_CHANCE = 5e-7  # what a file's six decimals round to 0


class Tested:
    """A run's model, or with `on_groups` the checkpoint that true groups chose."""

    def __init__(self, result: Result, on_groups: bool = False) -> None:
        record, folder = result.record, RunFolder(result.path)
        self.result, self.seed, self.data = result, record["recipe"]["train"]["seed"], record["data"]
        self.version = record["method"].get("version", 1)
        # A verdict reads the test rows' groups, as no rival may. So its corrected model is ranked, whatever shipped.
        self.outcome = record | {"test": record.get("candidate", result.test), "weak": record["method"].get("weak")}
        is_shipped = record.get("shipped", "candidate") == "candidate"
        self.file = folder.predictions if is_shipped else folder.predictions_of("candidate")
        if on_groups:
            self.outcome, self.file = record["group_selected"], folder.group_selected_predictions

    @cached_property
    def answers(self) -> tuple[list[Row], np.ndarray]:
        """Each row's ID, label and groups, and its prediction. A file that disagrees with its result is refused."""
        path, classes, audit = self.file, self.data["classes"], self.outcome["test"]
        if not path.is_file():
            raise FairattnError(f"{path} is missing. The same train command writes it again.")
        names = ["id", "label", "prediction", *map(inert, sensitive_columns(self.data["sensitive"], classes))]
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

    @cached_property
    def logits(self) -> np.ndarray:
        cells = Table(self.file).read_columns(probability_columns(self.data["classes"]))
        try:
            chances = np.char.replace(np.array(cells, dtype=str), ",", ".").astype(float)
        except ValueError as error:
            raise FairattnError(f"{self.file} has a probability that is no number. {_FIX}.") from error
        return np.log(chances.T.clip(_LEAST_CHANCE))

    def order_of(self, first: "Tested") -> list[int]:
        """Where each of the first's rows is in this one's file."""
        rows, wanted = self.answers[0], first.answers[0]
        places = places_of(wanted, rows)
        # IDs that differ because a run had another data.id or file name leave only the order to go by.
        if places is None and sorted(str(row[0]) for row in rows) != sorted(str(row[0]) for row in wanted):
            places = list(range(len(rows))) if [row[1:] for row in rows] == [row[1:] for row in wanted] else None
        if places is None:
            raise FairattnError(
                f"The rows of {self.file} cannot be matched by ID with those of {first.file}. Delete the one that was "
                "changed, and the same train command writes it again."
            )
        return places


def places_of(wanted: Sequence[Row], rows: Sequence[Row]) -> list[int] | None:
    """None unless they are the same rows. Rows that repeat must be in the same order."""
    if rows == wanted:
        return list(range(len(rows)))
    place = {row: number for number, row in enumerate(rows)}
    is_matched = len(place) == len(rows) == len(wanted) and place.keys() == set(wanted)
    return [place[row] for row in wanted] if is_matched else None


def differences(models: Sequence[Tested], references: Sequence[Tested], same_threshold: bool = False) -> dict[str, Any]:
    """By figure, with the paired interval over rows and seeds.

    At the `same_threshold`, each reference's logits are first moved until it gives each class as often as the model of
    its seed does, or else the first. No label has a say in that.
    """
    first, classes = models[0], models[0].data["classes"]
    mine = {model.seed: model.answers[1][model.order_of(first)] for model in models}
    theirs = {other.seed: other.answers[1][other.order_of(first)] for other in references}
    for other in references if same_threshold else ():
        counts = np.bincount(mine.get(other.seed, mine[first.seed]), minlength=len(classes))
        theirs[other.seed] = (other.logits + predicting(other.logits, counts)).argmax(1)[other.order_of(first)]
    _, labels, *values = (np.array(column, dtype=object) for column in zip(*first.answers[0], strict=True))
    sensitive, table = dict(zip(first.data["sensitive"], values, strict=True)), Table(first.file)
    units = np.array(table.read_columns([name])[0]) if table.has(name := unit_column(sensitive)) else None
    groups, _ = encode_groups(sensitive, len(labels))
    positive = None if first.data["positive"] is None else classes.index(first.data["positive"])
    gains = paired_differences(labels.astype(np.int64), groups, mine, theirs, len(classes), positive, units=units)
    return {name: gain and asdict(gain) | {"within_noise": gain.within_noise} for name, gain in gains.items()}
