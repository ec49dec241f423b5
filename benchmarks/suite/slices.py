"""How often "where it fails" finds the worst group, and how often it confirms chance: make slices, after make suite."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.record import run_parts, stored
from benchmarks.suite.contenders import AUTO_COLUMNS, HELD_OUT, key
from benchmarks.suite.run import path_of
from benchmarks.suite.tasks import STRONG, TASKS, Task, columns_of, inputs_of, splits_of
from fairattn import FairClassifier
from fairattn.groups.engine.directions import main_factors
from fairattn.groups.heads import plain_head
from fairattn.pipeline.slices import Rows, Slice, clusters_of, measured, worst_slices
from fairattn.reports.tables import Table

SHUFFLES = 60
FAILED_BY = 0.1  # a group's error over that of the rest of its class
MEASURED = [task for task in (*TASKS, *STRONG) if not task.is_thinned]


def _predictions(task: Task) -> tuple[dict[str, dict[str, np.ndarray]], bool]:
    """By split and role, and whether they are `fit`'s. Where the suite has no such run, they are linear models'."""
    if (path := path_of("auto", task, 0)).exists():
        suite = np.load(path)
        return {s: {role: suite[key(task, name, s)] for role, name in AUTO_COLUMNS.items()} for s in HELD_OUT}, True
    features, labels = inputs_of(task), columns_of(task, "train")[0]
    held_out = features["validation"], columns_of(task, "validation")[0]
    plain = plain_head(features["train"], labels, int(labels.max()) + 1, held_out)
    corrected = FairClassifier(random_state=0).fit(features["train"], labels)
    return {
        s: {"plain": plain(features[s]).argmax(1), "candidate": corrected.predict(features[s])} for s in HELD_OUT
    }, False


def rows_of(task: Task) -> tuple[dict[str, Rows], bool]:
    features, splits, (predictions, is_fit) = inputs_of(task), splits_of(task), _predictions(task)
    assert all(len(features[name]) == len(split) for name, split in splits.items())
    factors = main_factors(features["train"], splits.train.labels)
    rows = {n: Rows(factors(features[n]), s.labels, s.units, predictions.get(n, {})) for n, s in splits.items()}
    return rows, is_fit


def _shuffled(rows: Rows, random: np.random.Generator) -> Rows:
    """Each row has the answers to another row of its class."""
    order = np.arange(len(rows.labels))
    for label in np.unique(rows.labels):
        order[rows.labels == label] = random.permutation(order[rows.labels == label])
    return replace(rows, predictions={role: said[order] for role, said in rows.predictions.items()})


def against_the_groups(chosen: list[Slice], rows: Rows, values: np.ndarray) -> dict[str, Any]:
    """A slice is a group where it is of that class, and holds mostly that group, and more so than the class does."""
    known = pd.notna(values)
    errors = pd.Series(rows.predictions["plain"] != rows.labels)[known]
    label, value = errors.groupby([rows.labels[known], values[known]]).mean().idxmax()
    in_class = errors[rows.labels[known] == label]
    is_member = values[in_class.index] == value

    def is_the_group(each: Slice) -> bool:
        inside = each.sides(rows)[0]
        members = values[inside[known[inside]]] == value
        return bool(each.of.code == label and len(members) and members.mean() > max(0.5, is_member.mean()))

    hits = list(map(is_the_group, chosen))
    excess = in_class[is_member].mean() - in_class[~is_member].mean()
    return {"is_failed": bool(excess >= FAILED_BY), "top": any(hits[:1]), "any": any(hits)}


def of_target(tasks: list[Task]) -> dict[str, Any]:
    """The tasks share their rows and target."""
    (rows, is_fit), random = rows_of(tasks[0]), np.random.default_rng(0)
    clusters = clusters_of(rows["train"], rows["validation"])  # which depend on no row's error

    def slices(validation: Rows, test: Rows) -> dict[Slice, dict[str, Any]]:
        return measured(worst_slices(clusters, validation), test)

    def confirms(found: dict[Slice, dict[str, Any]]) -> bool:
        return any(model["is_confirmed"] for figures in found.values() for model in figures["models"].values())

    found = slices(rows["validation"], rows["test"])
    return {
        "is_fit": is_fit,
        "plain_accuracy": float((rows["test"].predictions["plain"] == rows["test"].labels).mean()),
        "is_top_confirmed": any(figures["is_confirmed"] for figures in list(found.values())[:1]),
        "alarms": sum(confirms(slices(*(_shuffled(rows[s], random) for s in HELD_OUT))) for _ in range(SHUFFLES)),
        "tasks": {t.attribute: against_the_groups(list(found), rows["test"], columns_of(t, "test")[1]) for t in tasks},
    }


def table() -> list[Table | str | None]:
    targets, families = stored("slices"), dict[str, list[dict[str, bool]]]()
    for task in MEASURED:
        if (found := targets[task.fitted_as]["tasks"][task.attribute])["is_failed"]:
            family = f"celeba by {task.attribute}" if task.data == "celeba" else "the other data sets"
            families.setdefault(family, []).append(found)
    families["all"] = [found for tasks in families.values() for found in tasks]
    rows = [
        [name, str(len(tasks)), *(str(sum(found[kind] for found in tasks)) for kind in ("top", "any"))]
        for name, tasks in families.items()
    ]
    totals = {name: sum(each[name] for each in targets.values()) for name in ("is_fit", "is_top_confirmed", "alarms")}
    runs = SHUFFLES * len(targets)
    return [
        Table(["Where the plain model fails a group", "Tasks", "The top slice is that group", "Some slice is"], rows),
        f"The top slice is confirmed for {totals['is_top_confirmed']} of the {len(targets)} targets. With errors "
        f"shuffled within each class, some slice is confirmed for some model in {totals['alarms']} of {runs:,} runs "
        f"({totals['alarms'] / runs:.1%}). The models are `fit`'s for {totals['is_fit']} targets, and for the others a "
        "linear head and `FairClassifier` on the same features.",
    ]


if __name__ == "__main__":
    by_target = {
        task.fitted_as: [other for other in MEASURED if other.fitted_as == task.fitted_as] for task in MEASURED
    }
    run_parts("slices", {name: partial(of_target, tasks) for name, tasks in by_target.items()})
