"""A leaderboard as tables and sentences."""

from collections.abc import Iterator
from typing import Any

from fairattn.metrics.uncertainty.paired import FIGURES
from fairattn.reports.tables import Table, percent, significant, span

SHORT = {
    "accuracy": "Accuracy",
    "worst_group_accuracy": "Worst group",
    "demographic_parity": "DP",
    "equal_opportunity": "EOp",
    "equalized_odds": "EOd",
}
_COSTS = (("energy_wh", "Wh", 1), ("flops", "TFLOPs", 1e12), ("seconds", "Seconds", 1))

Board = dict[str, Any]


def mean_and_spread(summary: dict[str, Any] | None) -> str:
    if summary is None:
        return "undefined"
    return percent(summary["mean"]) + ("" if summary["deviation"] is None else f" ± {percent(summary['deviation'])}")


def _change(difference: dict[str, Any] | None) -> str:
    if difference is None:
        return "undefined"
    value, low, high = (f"{100 * difference[key]:+.1f}" for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})" + (" noise" if difference["within_noise"] else "")


def has_groups(board: Board) -> bool:
    return board["rows"][0]["figures"]["worst_group_accuracy"] is not None


def _label(row: dict[str, Any]) -> list[str]:
    name = f"{row['name']} ({row['trial']})" if row["trial"] else row["name"]
    return [f"{name} (weak)" if row.get("warnings") else name, row["group_labels"]]


def results_table(board: Board) -> Table:
    names = SHORT if has_groups(board) else {"accuracy": "Accuracy", "worst_class_accuracy": "Worst class"}
    units = [cost for cost in _COSTS if cost[0] in board["rows"][0]["cost"]["own"]]
    header = ["Method", "Group labels", "Seeds", *names.values(), *(title for _, title, _ in units)]
    rows = []
    for row in board["rows"]:
        figures = [mean_and_spread(row["figures"][name]) for name in names]
        if row["worst_group_interval"]:
            figures[1] += f" ({span(row['worst_group_interval'])})"
        costs = [significant(row["cost"]["own"][unit] / scale) for unit, _, scale in units]
        rows.append([*_label(row), str(len(row["seeds"])), *figures, *costs])
    if len({significant(row["cost"]["shared"]["flops"] / 1e12) for row in board["rows"]}) > 1:
        unit, title, scale = units[0]
        header.append(f"Shared {title}")
        for cells, row in zip(rows, board["rows"], strict=True):
            cells.append(significant(row["cost"]["shared"][unit] / scale))
    return Table(header, rows, text_columns=2)


def differences_table(
    board: Board, figures: tuple[str, ...] = ("accuracy", "worst_group_accuracy", "equalized_odds")
) -> Table | None:
    names = figures if has_groups(board) else ("accuracy",)
    rows = [
        [*_label(row), *(_change(row["differences"][n]) for n in names)] for row in board["rows"] if row["differences"]
    ]
    header = [f"Minus {board['reference']}", "Group labels", *(SHORT[name] for name in names)]
    return Table(header, rows, text_columns=2) if rows else None


def heading(board: Board) -> str:
    return f"{board['title']}: {board['test_rows']:,} test rows"


def cost_note(board: Board) -> str:
    shared = board["rows"][0]["cost"]["shared"]
    energy = f", and energy is {board['energy_source']}" if "energy_wh" in shared else ""
    note = f"Costs are each run's own{energy}."
    if results_table(board).header[-1].startswith("Shared") or not any(shared.values()):
        return note
    return f"{note} The feature cache that all share adds {_amounts(shared)}."


def _amounts(cost: dict[str, float]) -> str:
    amounts = (f"{significant(cost[unit] / scale)} {title}" for unit, title, scale in _COSTS if unit in cost)
    return ", ".join(amounts).replace("Seconds", "seconds")


def weakness_notes(board: Board) -> list[str]:
    notes = []
    for row in board["rows"]:
        if seeds := row.get("warnings"):
            seed, text = next(iter(seeds.items()))
            which = f"{row['name']} with {row['group_labels']} labels".replace("with none", "without")
            notes.append(f"{which} is weak in {len(seeds)} of {len(row['seeds'])} runs. Seed {seed}: {text}")
    return notes


def search_notes(board: Board) -> list[str]:
    searches = {row["name"]: row["search"] for row in board["rows"] if row.get("search")}
    return [
        f"{name} was tuned on validation over {'; '.join(search['trials'])}. That took {_amounts(search['cost'])}."
        for name, search in searches.items()
    ]


def explanations(board: Board) -> list[str]:
    lines = [
        "Figures are percent: mean ± standard deviation over seeds. Worst group has a run's mean 95% interval beside "
        "it. DP, EOp and EOd are gaps between groups, so lower is fairer.",
        cost_note(board),
    ]
    if board["reference"] is None:
        lines.append("There is no plain ERM run here to take differences from.")
    else:
        lines.append(
            'Differences have paired 95% intervals over test rows and seeds. "noise" marks one that includes 0.'
        )
    if any(len(row["seeds"]) == 1 for row in board["rows"]):
        lines.append("Rows with one seed say nothing of the spread between seeds, so their intervals are too narrow.")
    return lines + weakness_notes(board) + search_notes(board) + board["notes"]


def board_parts(board: Board) -> list[Table | str]:
    tables = [table for table in (results_table(board), differences_table(board)) if table is not None]
    return [heading(board), *tables, *explanations(board)]


def csv_table(boards: list[Board]) -> Iterator[list[Any]]:
    """Fractions and plain units, for further work."""
    figures, units = (*FIGURES, "worst_class_accuracy"), [unit for unit, _, _ in _COSTS]
    ends = ("value", "low", "high", "within_noise")
    yield [
        *("data", "fingerprint", "energy_source", "method", "trial", "selection", "group_labels", "seeds"),
        *(f"{name}{suffix}" for name in figures for suffix in ("", "_std")),
        *(f"{part}_{unit}" for part in ("own", "shared") for unit in units),
        *(f"{name}_minus_erm" + ("" if end == "value" else f"_{end}") for name in FIGURES for end in ends),
        "weak_runs",
    ]
    for board in boards:
        for row in board["rows"]:
            yield [
                *(board[key] for key in ("title", "fingerprint", "energy_source")),
                *(row[key] for key in ("name", "trial", "selection", "group_labels")),
                len(row["seeds"]),
                *((row["figures"][name] or {}).get(key) for name in figures for key in ("mean", "deviation")),
                *(row["cost"][part][unit] for part in ("own", "shared") for unit in units),
                *(((row["differences"] or {}).get(name) or {}).get(end) for name in FIGURES for end in ends),
                len(row.get("warnings", ())),
            ]
