"""Whether operating points hold, and how often groups drawn by coin get "fairer", on the suite's test rows."""

import warnings
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import fairattn
from benchmarks.record import run_parts, stored
from benchmarks.suite import contenders
from benchmarks.suite import run as suite
from benchmarks.suite.contenders import AUTO_COLUMNS, key
from benchmarks.suite.tasks import TASKS, Task, columns_of
from benchmarks.verdicts import outcome_on, rows_from
from fairattn.groups.engine.goal import Goal
from fairattn.pipeline.judge.request import at_operating_point
from fairattn.reports.tables import Table, percent
from fairattn.runs.folder import ROLES

DRAWS, RARE = 200, 0.3  # the largest share of positives that counts as rare
TARGETS = list({(task.data, task.target): task for task in TASKS}.values())


def _predictions(task: Task, seed: int) -> Path:
    if not (path := suite.path_of("auto", task, seed)).exists():
        raise fairattn.FairattnError("Run `make suite` first, with the same RUNS.")
    return path


def points(task: Task) -> dict[str, Any]:
    labels, checkpoints = columns_of(task, "test")[0], _predictions(task, 0).with_suffix("")
    return {
        point: at_operating_point(Goal.parse(point=point), labels, np.c_[1 - chances, chances])
        for point, chances in contenders.points(task, 0, checkpoints).items()
    }


def coins() -> dict[str, Any]:
    rare = [task for task in TARGETS if columns_of(task, "test")[0].mean() <= RARE]
    random, outcomes = np.random.default_rng(0), Counter[str]()
    for draw in range(DRAWS):
        task, seed = rare[draw % len(rare)], suite.SEEDS[draw // len(rare) % len(suite.SEEDS)]
        labels, found = columns_of(task, "test")[0], np.load(_predictions(task, seed))
        predictions = {name: found[key(task, column, "test")] for name, column in AUTO_COLUMNS.items()}
        rows = rows_from(labels, random.integers(2, size=len(labels)), map(predictions.get, ROLES))
        outcomes[outcome_on(rows)] += 1
    return {"targets": len(rare), "outcomes": outcomes}


def table() -> list[Table | str | None]:
    found, rows = [part for name, part in stored("promises").items() if name != "coins"], []
    for point in contenders.POINTS:
        measured, rate = [part[point] for part in found], Goal.parse(point=point).rate
        values = [each["value"] for each in measured]
        holds = ""
        if rate is not None:
            bounds = [each["interval"] for each in measured]
            is_kept = [low <= rate if point.startswith("fpr") else high >= rate for low, high in bounds]
            holds = f"{sum(is_kept)} ({sum(low <= rate <= high for low, high in bounds)})"
        spread = f"{percent(min(values))} to {percent(max(values))}"
        rows.append([point, measured[0]["measure"], percent(fmean(values)), spread, holds])
    return [Table(["Asked for", "On the test rows", "Mean, %", "Range", f"Kept, of {len(found)}"], rows, 2)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", fairattn.FairattnWarning)
    parts = {f"{task.data}-{task.target}": lambda task=task: points(task) for task in TARGETS}
    run_parts("promises", parts | {"coins": coins})
