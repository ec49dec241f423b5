"""Fill the docs' tables and plots from benchmarks/results: python -m benchmarks.tables."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import api
from benchmarks.attention import tables as attention_tables
from benchmarks.audit import tables as audit_tables
from benchmarks.boards import faces_tables
from benchmarks.boards import tables as field_tables
from benchmarks.boards.amplifier import amplifier_tables
from benchmarks.few_labels import tables as few_labels_tables
from benchmarks.fit import estimator
from benchmarks.fit import tables as fit_tables
from benchmarks.generative import figures as generative_figures
from benchmarks.generative import ple_tables
from benchmarks.generative import tables as generative_tables
from benchmarks.language import tables as language_tables
from benchmarks.protect import tables as protect_tables
from benchmarks.record import machine, stored
from benchmarks.repair import tables as repair_table
from benchmarks.speed import limits, scale, startup
from benchmarks.speed.tables import FIT_GOALS, GOALS, STANDARD_GOALS, Goal, speed_table
from benchmarks.suite import best, other_tables, promises, slices
from benchmarks.suite import tables as suite_tables
from benchmarks.trainer import tables as trainer_tables
from fairattn.experiments.boards.tables import Board, cost_note, differences_table, mean_and_spread, results_table
from fairattn.reports.tables import Table, significant, span
from fairattn.support.files import write_text

ROOT = Path(__file__).parents[1]
_PLACE = re.compile(r"<!-- table: ([\w -]+) -->\n.*?<!-- end -->", re.DOTALL)

Parts = list[Table | str | None]


def board(target: str, name: str) -> Board:
    return stored(target)["boards"][name]


def _figures(row: dict[str, Any]) -> list[str]:
    accuracy, worst, odds = (row["figures"][name] for name in ("accuracy", "worst_group_accuracy", "equalized_odds"))
    return [
        mean_and_spread(accuracy),
        f"{mean_and_spread(worst)} ({span(row['worst_group_interval'])})",
        mean_and_spread(odds),
    ]


def leaderboard(target: str, name: str) -> Parts:
    found = board(target, name)
    return [results_table(found), f"{cost_note(found)} {machine(found['hardware'][0])}", differences_table(found)]


def main_results() -> Parts:
    boards, rows = stored("main-results")["boards"], []
    for title, found in boards.items():
        for row in found["rows"]:
            own, shared = row["cost"]["own"], row["cost"]["shared"]
            costs = [own["seconds"], shared["seconds"], (own["flops"] + shared["flops"]) / 1e12]
            costs.append(own["energy_wh"] + shared["energy_wh"])
            rows.append([f"{title}/{row['name']}", *_figures(row), *map(significant, costs)])
    header = ["Recipe", "Accuracy", "Worst group", "EOd", "Own seconds", "Cache seconds", "All TFLOPs", "All Wh"]
    return [Table(header, rows), f"Energy is {found['energy_source']}. {machine(found['hardware'][0])}"]


def variants(target: str) -> Parts:
    (found,) = stored(target)["boards"].values()
    found["rows"] = [row for row in found["rows"] if row["group_labels"] == "none"]
    rows = [[row["name"], *_figures(row), significant(row["cost"]["own"]["flops"] / 1e12)] for row in found["rows"]]
    return [Table(["Variant", "Accuracy", "Worst group", "EOd", "TFLOPs"], rows), differences_table(found)]


def speed(name: str, goals: dict[str, Goal]) -> Parts:
    found = stored(name)
    return [speed_table(found["rows"], goals), machine(found["hardware"])]


def suite_at_standard() -> Parts:
    results = suite_tables.at_standard(stored("suite-standard"), stored("suite"))
    tables = (suite_tables.suite_table, suite_tables.strong_table, suite_tables.loss_table)
    return [table(results, suite_tables.STANDARD_COLUMNS) for table in tables]


TABLES: dict[str, Callable[[], Parts]] = {
    "main-results": main_results,
    **{target: partial(variants, target) for target in ("ablation", "length-batching")},
    "suite": lambda: [suite_tables.suite_table(stored("suite"))],
    "suite-strong": lambda: [suite_tables.strong_table(stored("suite"))],
    "suite-losses": lambda: [suite_tables.loss_table(stored("suite"))],
    "suite-standard": suite_at_standard,
    "quality-best": best.table,
    "operating-points": promises.table,
    "slices": slices.table,
    "suite-tasks": lambda: [suite_tables.every_task(stored("suite"))],
    "speed": partial(speed, "speed", GOALS),
    "speed-fit": partial(speed, "speed-fit", FIT_GOALS),
    "speed-standard": partial(speed, "speed-standard", STANDARD_GOALS),
    "cache-bound": scale.table,
    "time-limits": limits.table,
    "startup": startup.table,
    "estimator": estimator.table,
    "trainer": trainer_tables.table,
    "api": api.reference,
    "amplifier": amplifier_tables,
    **attention_tables.TABLES,
    **other_tables.TABLES,
    **faces_tables.TABLES,
    **field_tables.TABLES,
    **audit_tables.TABLES,
    **few_labels_tables.TABLES,
    **fit_tables.TABLES,
    **protect_tables.TABLES,
    **repair_table.TABLES,
    **generative_tables.TABLES,
    **ple_tables.TABLES,
    **language_tables.TABLES,
}


def _markdown(place: re.Match[str]) -> str:
    """A place names one of TABLES, or a target and one of its boards."""
    make = TABLES.get(place[1]) or partial(leaderboard, *place[1].split())
    parts = [part if isinstance(part, str) else part.to_markdown() for part in make() if part]
    return "\n\n".join([f"<!-- table: {place[1]} -->", *parts, "<!-- end -->"])


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("benchmarks/*/*.md"))]


def filled_pages() -> dict[Path, str]:
    return {page: _PLACE.sub(_markdown, page.read_text(encoding="utf-8")) for page in pages()}


if __name__ == "__main__":
    for path, text in filled_pages().items():
        write_text(path, text)
    for data in ("celeba", "multinli"):
        write_text(ROOT / "docs" / "images" / f"board-{data}.svg", field_tables.plot(data))
    write_text(ROOT / "docs" / "images" / "suite-labels.svg", suite_tables.labels_plot(stored("suite")))
    for name, (results, draw) in generative_figures.FIGURES.items():
        write_text(ROOT / "docs" / "images" / f"{name}.svg", draw(stored(results)))
