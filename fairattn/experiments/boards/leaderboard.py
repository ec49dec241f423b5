"""Leaderboards as Markdown, CSV and HTML files."""

from pathlib import Path

from fairattn.experiments.boards import plots
from fairattn.experiments.boards import tables as board_tables
from fairattn.experiments.boards.tables import Board
from fairattn.metrics.uncertainty.paired import FIGURES
from fairattn.reports.pages import render
from fairattn.reports.tables import as_markdown, markdown_text
from fairattn.runs.predictions import csv_rows
from fairattn.support.files import write_text
from fairattn.support.ownership import check_writable


def _markdown(board: Board) -> str:
    heading, *parts = board_tables.board_parts(board)
    return as_markdown(f"## {markdown_text(heading)}", parts)


def _html(boards: list[Board]) -> str:
    shown = [
        {
            "heading": board_tables.heading(board),
            "plots": {against: plots.trade_off(board, against) for against in ("accuracy", "energy")},
            "tables": filter(None, (board_tables.results_table(board), board_tables.differences_table(board, FIGURES))),
            "explanations": board_tables.explanations(board),
        }
        for board in boards
    ]
    return render("leaderboard.html", title="Leaderboard", boards=shown)


def leaderboard_files(folder: Path) -> list[Path]:
    """Checked, so that a comparison can be refused before it trains."""
    kinds = {folder / f"leaderboard.{end}": kind for end, kind in (("md", "text"), ("csv", "table"), ("html", "page"))}
    for path, kind in kinds.items():
        check_writable(path, f"leaderboard {kind}")
    return list(kinds)


def write_leaderboard(boards: list[Board], folder: Path) -> list[Path]:
    markdown, table, page = leaderboard_files(folder)
    write_text(markdown, "\n".join(map(_markdown, boards)))
    with csv_rows(table) as write:
        write(board_tables.csv_table(boards))
    write_text(page, _html(boards))
    return [markdown, table, page]
