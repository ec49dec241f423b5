"""A finished run with a verdict, read back from its predictions: its test rows, and its three models' answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError
from fairattn.runs.folder import ROLES, RunFolder
from fairattn.runs.predictions import ROW_KEY, as_it_was, csv_rows, inert
from fairattn.runs.result import Result, read_result
from fairattn.runs.upgrade.records import check_has_three_models

_BELOW_THE_LAST_PLACE = 1e-7


@dataclass(frozen=True, eq=False)
class JudgedRun:
    result: Result
    classes: tuple[str, ...]
    test: Split  # without inputs
    row_keys: np.ndarray | None
    probabilities: dict[str, np.ndarray]  # by role
    tables: Mapping[str, pd.DataFrame]  # the files' cells, in one order

    def write_shipped(self, path: Path, roles: Sequence[str]) -> None:
        """Those of a model that has each target from the model of that role."""
        table = self.tables[roles[0]].copy()
        for label, role in enumerate(roles):
            columns = [1 + len(roles) + label, 1 + 2 * len(roles) + label]
            table.iloc[:, columns] = self.tables[role].iloc[:, columns].to_numpy()
        with csv_rows(path) as write:
            write([table.columns.tolist(), *table.to_numpy().tolist()])


def file_of(result: Result, role: str) -> Path:
    folder = RunFolder(result.path)
    is_only_shipped = result.record["shipped"] == role and not folder.predictions_of(role).is_file()
    return folder.predictions if is_only_shipped else folder.predictions_of(role)


def read_judged_run(path: Path) -> JudgedRun:
    """The files may have been sorted. The rows come in the order of the corrected model's."""
    result = read_result(path)
    if result.task == "trainer":
        raise FairattnError(
            f"{path} was saved by FairTrainer, and has no predictions to judge again. Give FairTrainer the groups in "
            "test_dataset, or pass the folder to `repair`."
        )
    if "verdict" not in result.record:
        raise FairattnError(
            f"{path} has one model and no verdict, which `fit` and `repair` give. Name its predictions.csv to `audit`."
        )
    check_has_three_models(result.record, path)
    data, tables = result.record["data"], dict[str, pd.DataFrame]()
    probabilities = {}
    for role in ROLES:
        file = file_of(result, role)
        try:
            table = pd.read_csv(file, dtype=object, na_filter=False, encoding="utf-8-sig")
            if not np.array_equal(table["id"], ids := tables.get("candidate", table)["id"].to_numpy()):
                if len(table) != len(ids) or not table["id"].is_unique:
                    raise ValueError("the rows cannot be matched")
                table = table.set_index("id").loc[ids].reset_index()
            tables[role] = table
            labels, predictions, probabilities[role] = _answers(table, data["classes"], data["is_multi_label"])
            _check_unchanged(result, role, labels, predictions)
        except (OSError, ValueError, KeyError, IndexError) as error:
            problem = "is not as the run wrote it. Delete it, and" if file.exists() else "is missing, and"
            raise FairattnError(f"{file} {problem} the command that made the run writes it again.") from error
    table = tables["candidate"]
    start = 1 + 2 * (labels.shape[1] if labels.ndim == 2 else 1) + len(data["classes"])
    sensitive = {name: _texts(table.iloc[:, start + n], None) for n, name in enumerate(data["sensitive"])}
    rest = table.iloc[:, start + len(sensitive) :]
    units = next((pd.factorize(rest[name])[0] for name in ("unit", "unit_id") if name in rest), None)
    test = Split(Items([], "tensor"), _texts(table.iloc[:, 0], ""), labels, sensitive, units)
    row_keys = rest[ROW_KEY].to_numpy() if ROW_KEY in rest else None
    return JudgedRun(result, tuple(data["classes"]), test, row_keys, probabilities, tables)


def _texts(cells: pd.Series, empty: str | None) -> np.ndarray:
    return np.fromiter((as_it_was(cell) or empty for cell in cells.tolist()), dtype=object)


def _answers(table: pd.DataFrame, classes: Sequence[str], is_multi_label: bool) -> tuple[np.ndarray, ...]:
    """Labels, predictions and probabilities. Rounding may have made a tie of the last, which the prediction breaks."""
    width = len(classes) if is_multi_label else 1
    codes = {"": -1, "0": 0, "1": 1} if is_multi_label else {inert(name): code for code, name in enumerate(classes)}
    answers = np.array([[codes[cell] for cell in table.iloc[:, 1 + n].tolist()] for n in range(2 * width)]).T
    labels, predictions = np.split(answers, 2, axis=1)
    probabilities = table.iloc[:, 1 + 2 * width : 1 + 2 * width + len(classes)].to_numpy().astype(float)
    if is_multi_label:
        is_tie = probabilities == 0.5
        return labels, predictions, probabilities + is_tie * predictions * _BELOW_THE_LAST_PLACE
    ties = np.flatnonzero(probabilities.argmax(1) != predictions[:, 0])
    probabilities[ties, predictions[ties, 0]] += _BELOW_THE_LAST_PLACE
    return labels[:, 0], predictions[:, 0], probabilities


def _check_unchanged(result: Result, role: str, labels: np.ndarray, predictions: np.ndarray) -> None:
    entries = result.record["labels"].values() if labels.ndim == 2 else [result.record]
    for entry, truth, said in zip(entries, np.atleast_2d(labels.T), np.atleast_2d(predictions.T), strict=True):
        audit, hits = entry[role], (truth == said)[truth >= 0]
        if audit and (audit["n"] != len(hits) or not math.isclose(hits.mean(), audit["accuracy"], abs_tol=1e-9)):
            raise ValueError("the rows do not give the result's accuracy")
