"""The docs' tables from `make ddb-faces`."""

from typing import Any

from benchmarks.record import machine, stored
from fairattn.reports.tables import Table, percent, significant, span

CLASSES = ("not {}", "{}")


def _targets() -> dict[str, Any]:
    return {target: found for target, found in stored("ddb-faces").items() if "shortcut" in found}


def _scores(row: dict[str, Any]) -> list[str]:
    accuracy, worst = (percent(row["figures"][name]["mean"]) for name in ("accuracy", "worst_group_accuracy"))
    gap = row["differences"] and row["differences"]["worst_group_accuracy"]
    return [f"{accuracy} / {worst}", span((gap["low"], gap["high"])) if gap else ""]


def board() -> list[Table | str]:
    targets = _targets()
    by_name = [{row["name"]: row for row in found["rows"]} for found in targets.values()]
    rows = [
        [name, *(cell for own in by_name for cell in _scores(own[name])), significant(row["cost"]["own"]["energy_wh"])]
        for name, row in by_name[0].items()
    ]
    moved = (cell for found in targets.values() for cell in _scores(found["same_threshold"]))
    rows.insert(1, ["erm, same threshold", *moved, ""])
    header = ["Accuracy / worst group", *(title for target in targets for title in (target, "Minus ddb")), "Wh"]
    return [Table(header, rows), machine(stored("ddb-faces")["hardware"])]


def shortcut() -> list[Table]:
    rows = [
        [kind.format(target), *(percent(found["shortcut"][side][code]) for side in ("train", "generated"))]
        for target, found in _targets().items()
        for code, kind in enumerate(CLASSES)
    ]
    return [Table(["Class", "Real, usual sex %", "Generated, usual sex %"], rows)]


def flags() -> list[Table]:
    def cell(own: dict[str, list[float]] | None, against: float, code: int) -> str:
        if own is None:
            return ""
        hits, flagged = own["hits"][code], own["flagged"][code]
        return f"{percent(hits / flagged)} / {percent(hits / against)}" if flagged else "none flagged"

    settings = [(target, found["flags"]) for target, found in _targets().items()]
    settings.append((f"{settings[0][0]}, memorising", stored("ddb-faces")["memorising"]))
    names = list(settings[0][1]["flags"])
    rows = [
        [
            kind.format(title),
            f"{found['against'][code]:,.0f} of {found['rows'][code]:,}",
            *(cell(found["flags"].get(name), found["against"][code], code) for name in names),
        ]
        for title, found in settings
        for code, kind in enumerate(CLASSES)
    ]
    return [Table(["Precision / recall, %", "Of the other sex", *names], rows)]


TABLES = {"ddb-faces": board, "ddb-shortcut": shortcut, "ddb-flags": flags}
