"""The tables and the plot of `make suite`."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from fairattn.reports.plots import BLUE, GREEN, GREY, ORANGE, STYLE, as_svg
from fairattn.reports.tables import Table, percent

Found = dict[str, Any]
BY_LABELS = ("no labels", "30 labels", "100 labels", "300 labels", "true groups")
COLUMNS = ("plain", "classes balanced", *BY_LABELS, "auto's plain", "plain, same threshold", "auto", "auto, 100 labels")
ALL = "mean of all tasks"


def families(found: Found) -> dict[str, list[Found]]:
    """CelebA's ten targets by each attribute, then every other task alone, then all."""
    rows: dict[str, list[Found]] = {}
    for name, columns in found["tasks"].items():
        title = f"celeba: ten targets by {name.split()[-1]}" if name.startswith("celeba") else name
        rows.setdefault(title, []).append(columns)
    return rows | {ALL: list(found["tasks"].values())}


def mean(tasks: Iterable[Found], column: str, figure: str = "worst_group") -> float:
    return fmean(task[column][figure] for task in tasks)


def _cell(tasks: list[Found], column: str) -> str:
    if not all(column in task for task in tasks):
        return ""
    return f"{percent(mean(tasks, column, 'accuracy'))} / {percent(mean(tasks, column))}"


def table(rows: dict[str, list[Found]], columns: Sequence[str]) -> Table:
    lines = [[title, *(_cell(tasks, column) for column in columns)] for title, tasks in rows.items()]
    return Table(["Task", *columns], lines)


def suite_table(found: Found, columns: Sequence[str] = COLUMNS) -> Table:
    return table(families(found), columns)


def every_task(found: Found) -> Table:
    return table({name: [columns] for name, columns in found["tasks"].items()}, COLUMNS)


def loss_table(found: Found) -> Table:
    """How far each column's worst group falls below the plain model's, where it falls most."""
    rows = []
    for column in ("plain, same threshold", "auto", "auto, 100 labels"):
        losses = {n: t["auto's plain"]["worst_group"] - t[column]["worst_group"] for n, t in found["tasks"].items()}
        (apart,) = (losses.pop(name) for name in list(losses) if name.startswith("hatexplain"))
        task = max(losses, key=losses.__getitem__)
        rows.append([column, task, percent(losses[task]), percent(apart)])
    return Table(["Points lost against auto's plain", "Task with the largest loss", "There", "HateXplain"], rows, 2)


def labels_plot(found: Found) -> str:
    rows = families(found)
    lines = {
        "CelebA by Male": (rows["celeba: ten targets by Male"], BLUE),
        "CelebA by Young": (rows["celeba: ten targets by Young"], GREEN),
        "the seven others": ([task for name, task in found["tasks"].items() if not name.startswith("celeba")], ORANGE),
    }
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.4, 3.8), layout="constrained")
        axes = figure.subplots()
        for title, (tasks, colour) in lines.items():
            worst = [100 * mean(tasks, column) for column in BY_LABELS]
            axes.plot(["0", "30", "100", "300", "all"], worst, "o-", color=colour, label=title)
            axes.axhline(100 * mean(tasks, "classes balanced"), color=colour, linestyle=":", linewidth=1.2)
        axes.plot([], [], ":", color=GREY, label="classes balanced, no groups")
        axes.set(xlabel="Rows with a group label", ylabel="Worst-group accuracy, %")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        figure.legend(loc="outside upper center", ncols=2, frameon=False)
        return as_svg(figure)
