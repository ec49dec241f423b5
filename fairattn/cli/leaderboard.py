from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.output import show


def leaderboard(
    folder: Annotated[Path, typer.Argument(help="A folder with runs anywhere below it.")],
    out: Annotated[Path | None, typer.Option(help="Where the files go.  [default: FOLDER]")] = None,
) -> None:
    """Set runs side by side, and write leaderboard.md, .csv and .html."""
    from fairattn.reports.board import collect
    from fairattn.reports.board_tables import board_parts
    from fairattn.reports.leaderboard import write_leaderboard

    boards = collect(folder)
    for board in boards:
        show(*board_parts(board), "")
    show(f"Written: {', '.join(map(str, write_leaderboard(boards, out or folder)))}")
