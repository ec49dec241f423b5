"""The leaderboards: python -m benchmarks.boards.run TARGET [BOARD/ENTRY ...]. The same command resumes.

Patterns such as 'Blond_Hair/*' run only those entries and store nothing, so that several machines can share the work.
With FULL=1 the boards take the papers' models and schedules, for the whole data sets and a GPU.
"""

import sys
import time
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from benchmarks.boards.amplifier import amplifier_facts
from benchmarks.boards.field import TARGETS, THINNED, Plan, check_current, is_full, sized, thinned_folder
from benchmarks.boards.thinned import write_thinned
from benchmarks.record import required_folder, runs_folder, store
from fairattn.cli.output import show
from fairattn.errors import FairattnError
from fairattn.experiments.boards.board import collect
from fairattn.experiments.boards.leaderboard import write_leaderboard
from fairattn.experiments.boards.tables import board_parts
from fairattn.experiments.compare import Entry, compare
from fairattn.support.console import note

# On one core with AVX2: the minutes for a run, and for encoding the data once.
MINUTES = {
    "leaderboard-celeba": (0.3, 15),
    "leaderboard-multinli": (1.4, 10),
    "leaderboard-shortcut": (0.25, 30),
    "leaderboard-new-targets": (0.3, 15),
    "leaderboard-ddb": (0.5, 0),
}
RIVALS = ("auto", "xrm")  # beside ERM, the rows that others are compared with


def runs_left(folder: Path, entry: Entry, seeds: Sequence[int]) -> int:
    """Every trial runs with the first seed, and one with the others."""
    finished = len(list(folder.glob(f"{entry.name}/*/seed-*/result.json")))
    return max(0, len(entry.trials) + len(seeds) - 1 - finished)


def train(target: str, plans: dict[str, Plan], patterns: Sequence[str]) -> None:
    work = {f"{name}/{e.name}": (runs_folder(sized(target)) / name, e, s) for name in plans for e, s in plans[name]}
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in work):
            raise FairattnError(f"No entry matches {pattern!r}. Write BOARD/ENTRY, as in '{next(iter(work))}'.")
    chosen = [each for name, each in work.items() if any(fnmatch(name, pattern) for pattern in patterns)]
    left = at_first = sum(runs_left(*each) for each in chosen)
    per_run, encoding = MINUTES[target]
    usual = f"That is about {left * per_run:.0f} minutes of one core, and {encoding} more if nothing is cached yet."
    note(f"{left} runs are left. {'The first entry will show how long they take.' if is_full() else usual}")
    began, failures = time.monotonic(), dict[str, str]()
    for folder, entry, seeds in chosen:
        left -= runs_left(folder, entry, seeds)
        failures |= compare([entry], seeds, folder)
        if 0 < left < at_first:
            minutes = (time.monotonic() - began) / 60 * left / (at_first - left)
            note(f"{left} runs are left. At this pace, that is {minutes:,.0f} minutes.")
    if failures:
        raise FairattnError(f"Nothing is stored, because these runs failed: {', '.join(failures)}.")


def recorded(folder: Path) -> dict[str, Any]:
    (board,) = collect(folder)
    check_current(board)
    write_leaderboard([board], folder)
    show(*board_parts(board))
    for rival in (row["name"] for row in board["rows"] if row["name"] in RIVALS and row["group_labels"] == "none"):
        for row, against in zip(board["rows"], collect(folder, against=rival)[0]["rows"], strict=True):
            row[f"minus_{rival}"] = against["differences"] and against["differences"]["worst_group_accuracy"]
    return board


def record(target: str, names: Sequence[str]) -> None:
    boards = {name: recorded(runs_folder(sized(target)) / name) for name in names}
    if target == "leaderboard-ddb":
        store("amplifier", {name: amplifier_facts(runs_folder(target) / name) for name in names})
    else:  # these may share the machine, and a cache that other work has filled
        for row in (row for board in boards.values() for row in board["rows"]):
            row["cost"]["shared"] = {"flops": row["cost"]["shared"]["flops"]}
            for cost in (row["cost"]["own"], *([row["search"]["cost"]] if row["search"] else [])):
                del cost["seconds"]
    store(sized(target), {"boards": boards})


def main(target: str, *patterns: str) -> None:
    plans = TARGETS[target]()
    if target == "leaderboard-shortcut":
        for name in THINNED:
            write_thinned(required_folder("celeba"), name, thinned_folder(name))
    train(target, plans, patterns or ["*"])
    if not patterns:
        record(target, list(plans))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except FairattnError as error:
        sys.exit(f"Error: {error}")
