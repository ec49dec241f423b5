"""The docs' tables and plots from the two leaderboards of the whole field."""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import fmean
from typing import Any

from benchmarks.boards.field import GRIDS, ORDER
from benchmarks.record import stored
from fairattn.experiments.boards import plots
from fairattn.experiments.boards.tables import Board, board_parts
from fairattn.reports.tables import Table, percent, significant

Row = dict[str, Any]
Parts = list[Table | str | None]
TITLES = {"celeba": "CelebA", "multinli": "MultiNLI"}
WORST = "worst_group_accuracy"
# Worst-group accuracy on Blond_Hair and on MultiNLI, by the group labels that were used.
PUBLISHED = {
    "erm": {"none": ("47 to 58", "66.4")},
    "jtt": {"none": ("48.3", "65.1"), "validation": ("81.1", "72.6")},
    "lff": {"none": ("53.0", "57.3"), "validation": ("77.2", "70.2")},
    "afr": {"validation": ("82.0", "73.4")},
    "xrm": {"none": ("89.1", "72.1")},
    "dfr": {"validation": ("88.3", "74.7")},
    "group_dro": {"train": ("88.9", "77.7")},
}


def boards(data: str) -> dict[str, Board]:
    return stored(f"leaderboard-{data}")["boards"]


def all_boards() -> dict[str, Board]:
    return boards("celeba") | {TITLES["multinli"]: boards("multinli")["multinli"]}


def regimes(board: Board, name: str) -> tuple[Row | None, Row | None]:
    """Its row without group labels, and with them. One row is both where the labels chose the same models."""
    rows = [row for row in board["rows"] if row["name"] == name]
    if not rows or (rows[0]["group_labels"] != "none"):
        return None, next(iter(rows), None)
    return rows[0], None if name == "auto" else rows[-1]


def _mean(row: Row, figure: str) -> float:
    return row["figures"][figure]["mean"]


def _cell(row: Row | None) -> str:
    if row is None:
        return ""
    return f"{percent(_mean(row, 'accuracy'))} / {percent(_mean(row, WORST))}" + " (weak)" * bool(row["warnings"])


def summary(data: str) -> Parts:
    found, lines = boards(data), []
    for name in ORDER:
        pairs = [regimes(board, name) for board in found.values()]
        if shown := pairs[0][0] or pairs[0][1]:
            cells = [_cell(pair[regime]) for regime in (0, 1) for pair in pairs]
            lines.append([name, str(len(shown["seeds"])), *cells, significant(shown["cost"]["own"]["flops"] / 1e12)])
    tasks = [f"{task}, " for task in found] if len(found) > 1 else [""]
    columns = [f"{task}{regime}" for regime in ("no labels", "labels") for task in tasks]
    return [Table(["Accuracy / worst group", "Seeds", *columns, "TFLOPs"], lines)]


def _listed(parts: Iterable[str]) -> str:
    return "; ".join(parts) or "none"


def checks() -> Parts:
    rows = []
    for title, board in all_boards().items():
        accuracy = board["packaged_accuracy"]
        lowest = min((name for name in accuracy if name in GRIDS["celeba"]), key=accuracy.__getitem__)
        lift = _mean(regimes(board, "jtt")[1] or {}, WORST) - _mean(regimes(board, "erm")[1] or {}, WORST)
        ahead = [
            f"{row['name']} {100 * gain['value']:+.1f}" + " (noise)" * gain["within_noise"]
            for row in board["rows"]
            if row["group_labels"] == "none" and (gain := row["minus_auto"]) and gain["value"] > 0
        ]
        drop = f"{lowest} {100 * (accuracy[lowest] - accuracy['erm']):+.1f}"
        rows.append([title, drop, f"{100 * lift:+.1f}", _listed(ahead)])
    header = [
        "Points",
        "Least accurate packaged recipe, minus ERM",
        "JTT's worst group minus ERM's, with labels",
        "Worst groups above auto's, without labels",
    ]
    return [Table(header, rows, text_columns=4)]


def published() -> Parts:
    found, lines = all_boards(), []
    for name, by_labels in PUBLISHED.items():
        for labels, theirs in by_labels.items():
            ours = [regimes(found[task], name)[labels != "none"] or {} for task in ("Blond_Hair", "MultiNLI")]
            lines.append(
                [
                    name,
                    labels,
                    *(f"{percent(_mean(row, WORST))} ({paper})" for row, paper in zip(ours, theirs, strict=True)),
                ]
            )
    return [Table(["Worst group: ours (published)", "Group labels", "Blond_Hair", "MultiNLI"], lines, text_columns=2)]


def whole_board(data: str, task: str) -> Parts:
    return list(board_parts(boards(data)[task]))


def plot(data: str) -> str:
    """Each method's mean over the tasks: without group labels, or with them if it needs them."""
    found, rows = list(boards(data).values()), []
    for name in ORDER:
        own = [row for board in found if (row := regimes(board, name)[0] or regimes(board, name)[1])]
        if own:
            means = {f: {"mean": fmean(_mean(row, f) for row in own), "deviation": None} for f in ("accuracy", WORST)}
            rows.append(own[0] | {"figures": means})
    return plots.trade_off(found[0] | {"rows": rows}, "accuracy")


TABLES: dict[str, Callable[[], Parts]] = {
    "field-checks": checks,
    **{f"field {data}": partial(summary, data) for data in TITLES},
    "published": published,
    **{
        f"board {task}": partial(whole_board, "celeba", task) for task in ("Blond_Hair", "Wavy_Hair", "Bags_Under_Eyes")
    },
    "board multinli": partial(whole_board, "multinli", "multinli"),
}
