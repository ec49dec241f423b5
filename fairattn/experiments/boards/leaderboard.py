"""Leaderboards as Markdown, CSV and HTML files."""

from pathlib import Path
from typing import Any

from fairattn.experiments.boards.plots import trade_off
from fairattn.experiments.boards.tables import SHORT, Board, board_parts
from fairattn.reports.pages import render
from fairattn.reports.tables import Table, as_markdown, markdown_text
from fairattn.runs.predictions import csv_rows
from fairattn.support.files import write_text
from fairattn.support.ownership import check_writable

_ENDS = {"": "value", "_low": "low", "_high": "high", "_within_noise": "within_noise"}


def _on_a_page(board: Board) -> dict[str, Any]:
    heading, *parts = board_parts(board, is_brief=False)
    return {
        "heading": heading,
        "plots": {against: trade_off(board, against) for against in ("accuracy", "energy")},
        "tables": [part for part in parts if isinstance(part, Table)],
        "explanations": [part for part in parts if isinstance(part, str)],
    }


def _cells(board: Board, row: dict[str, Any]) -> dict[str, Any]:
    """Fractions and plain units, for further work."""

    def gains(kind: str, title: str) -> dict[str, Any]:
        by_name = {name: (row[kind] or {}).get(name) or {} for name in SHORT}
        return {f"{name}_{title}{end}": gain.get(key) for name, gain in by_name.items() for end, key in _ENDS.items()}

    cells = {"data": board["title"], "fingerprint": board["fingerprint"], "energy_source": board["energy_source"]}
    cells |= {"method": row["name"], **{key: row[key] for key in ("trial", "selection", "group_labels")}}
    cells["seeds"] = len(row["seeds"])
    for name, summary in row["figures"].items():
        cells |= {name: summary and summary["mean"], f"{name}_std": summary and summary["deviation"]}
    cells |= {f"{part}_{unit}": amount for part, cost in row["cost"].items() for unit, amount in cost.items()}
    cells |= gains("differences", "minus_erm") | {"weak_runs": len(row["warnings"]), "version": row["version"]}
    return cells | gains("same_threshold", "minus_erm_at_same_threshold")


def leaderboard_files(folder: Path) -> list[Path]:
    """Checked, so that a comparison can be refused before it trains."""
    kinds = {folder / f"leaderboard.{end}": kind for end, kind in (("md", "text"), ("csv", "table"), ("html", "page"))}
    for path, kind in kinds.items():
        check_writable(path, f"leaderboard {kind}")
    return list(kinds)


def write_leaderboard(boards: list[Board], folder: Path) -> list[Path]:
    markdown, table, page = files = leaderboard_files(folder)
    sections = (as_markdown(f"## {markdown_text(heading)}", parts) for heading, *parts in map(board_parts, boards))
    write_text(markdown, "\n".join(sections))
    rows = [_cells(board, row) for board in boards for row in board["rows"]]
    with csv_rows(table) as write:
        write([*rows[:1], *(row.values() for row in rows)])
    write_text(page, render("leaderboard.html", title="Leaderboard", boards=list(map(_on_a_page, boards))))
    return files
