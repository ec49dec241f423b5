"""The tables of docs/repair.md."""

from functools import partial
from typing import Any

from benchmarks.record import stored
from fairattn.groups.engine.goal import Goal
from fairattn.metrics.intervals import Estimate
from fairattn.pipeline.judge.comparison import OPPONENTS, decision
from fairattn.reports.tables import Table, percent, span

_WORST_GROUP = {"none": "no group labels", "100": "100 group labels"}
_ODDS = {"odds": "no group labels", "odds-100": "100 group labels", "odds-all": "all group labels"}


def _outcome(verdict: dict[str, Any]) -> str:
    """It follows from the measured intervals."""
    return decision({name: Estimate(**verdict[f"gain_over_{name}"]) for name in OPPONENTS}, Goal())[0]


def _table(figure: str, title: str, repairs: dict[str, str]) -> list[Table | str | None]:
    def shown(model: dict[str, Any]) -> list[str]:
        return [percent(model["accuracy"]), f"{percent(model[figure])} ({span(model['intervals'][figure])})"]

    rows = []
    for found in stored("repair").values():
        rows.append([found["title"], "original", *shown(found["original"]), "", ""])
        for key, name in repairs.items():
            matched, outcome = percent(found[key]["matched"][figure]), _outcome(found[key]["verdict"])
            rows.append(["", name, *shown(found[key]), matched, outcome.replace("_", " ")])
    return [Table(["Task", "Repair", "Accuracy", title, "Original, same threshold", "Verdict"], rows, text_columns=2)]


def costs() -> list[Table | str | None]:
    rows = []
    for found in stored("repair").values():
        ratios = (f"{found['none'][name] / found['one_pass'][name]:.1f}" for name in ("flops", "cpu_seconds"))
        counts = " / ".join(f"{count:,}" for count in found["rows"].values())
        rows.append([found["title"], found["hardware"]["cpu"], counts, *ratios])
    header = ["Task", "One core of", "Train / validation / test rows", "FLOPs, in passes", "CPU time, in passes"]
    return [Table(header, rows, text_columns=2)]


TABLES = {
    "repair": partial(_table, "worst_group_accuracy", "Worst group", _WORST_GROUP),
    "repair-odds": partial(_table, "equalized_odds", "EOd", _ODDS),
    "repair-cost": costs,
}
