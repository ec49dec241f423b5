"""The benchmark that decides the defaults. It resumes, and several processes may share its work."""

import argparse
import itertools
import math
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import torch
from filelock import FileLock, Timeout

import fairattn
from benchmarks.record import runs_folder, store
from benchmarks.suite import contenders
from benchmarks.suite.tables import COLUMNS, every_task, suite_table
from benchmarks.suite.tasks import NAME, PRECISION, TASKS, Task, columns_of
from fairattn.cli.output import show
from fairattn.runs.environment import hardware
from fairattn.support.files import replacing
from fairattn.training.encoding import precision

SEEDS, KINDS = (0, 1, 2), ("auto",) if PRECISION else ("linear", "auto", "named")


def path_of(kind: str, task: Task, seed: int) -> Path:
    return runs_folder(NAME) / kind / f"{task.data}-{task.target}-{seed}.npz"


def _units(kinds: Sequence[str], seeds: Sequence[int], tasks: Sequence[Task]) -> list[tuple[str, list[Task], int]]:
    """Tasks with the same rows and target are fitted together."""
    targets = dict.fromkeys((task.data, task.target) for task in tasks)
    return [
        (kind, [task for task in tasks if (task.data, task.target) == (data, target)], seed)
        for kind, seed, (data, target) in itertools.product(kinds, seeds, targets)
        if kind != "named" or data in contenders.NAMES
    ]


def _predict(kind: str, tasks: list[Task], seed: int) -> None:
    path = path_of(kind, tasks[0], seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            if not path.exists():
                extra = [path_of("auto", tasks[0], seed).with_suffix("")] * (kind != "linear")
                found = getattr(contenders, kind)(tasks, seed, *extra)
                with replacing(path) as temporary:
                    np.savez_compressed(temporary, **found)
    except Timeout:
        pass  # another process has it


def figures(task: Task, split: str, predictions: np.ndarray) -> dict[str, float]:
    labels, values = columns_of(task, split)
    kept = predictions >= 0
    audit = fairattn.audit(labels[kept], predictions[kept], sensitive=values[kept])
    cells = pd.Series(predictions == labels)[kept].groupby([labels[kept], values[kept]]).mean()
    return {
        "accuracy": audit.accuracy,
        "worst_group": audit.worst_group_accuracy,
        "mean_group": float(cells.mean()),
        "equalized_odds": audit.equalized_odds,
    }


def _scores(task: Task, split: str) -> dict[str, Any]:
    """By column, each figure's mean over the finished seeds."""
    by_column: dict[str, list[dict[str, float]]] = {}
    for path in filter(Path.exists, (path_of(kind, task, seed) for kind in KINDS for seed in SEEDS)):
        for name, predictions in np.load(path).items():
            title, column, own_split = name.split("|")
            if (title, own_split) == (str(task), split):
                by_column.setdefault(column, []).append(figures(task, split, predictions))
    return {
        column: {figure: fmean(seed[figure] for seed in seeds) for figure in seeds[0]}
        for column, seeds in by_column.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", help="only these data sets")
    parser.add_argument("--test", action="store_true", help="report on the test rows, and store that for the docs")
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=KINDS, help="run only these; none just reports")
    parser.add_argument("--seeds", nargs="+", type=int, choices=SEEDS, default=SEEDS)
    options = parser.parse_args()
    tasks = [task for task in TASKS if task.data in (options.data or [task.data])]
    for unit in _units(options.kinds, options.seeds, tasks):
        _predict(*unit)
    split = "test" if options.test else "validation"
    found = {"split": split, "tasks": {str(task): scores for task in tasks if (scores := _scores(task, split))}}
    show(
        f"Accuracy / worst group on {split} rows, percent.",
        every_task(found),
        suite_table(found, (*COLUMNS, contenders.NAMED)),
    )
    if (
        options.test
        and not PRECISION
        and all(path_of(kind, own[0], seed).exists() for kind, own, seed in _units(KINDS, SEEDS, TASKS))
    ):
        store(NAME, found | {"hardware": hardware(torch.device("cpu"), 1)})


if __name__ == "__main__":
    warnings.simplefilter("ignore", fairattn.FairattnWarning)
    # A run that fell back would pass float32's figures off as another precision's. Speed is no concern here.
    warnings.filterwarnings("error", "The encoder stays in float32")
    precision.FEWEST_TIMED_SECONDS = math.inf
    try:
        main()
    except fairattn.FairattnError as error:
        sys.exit(f"Error: {error}")
