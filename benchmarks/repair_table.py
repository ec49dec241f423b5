"""The tables of docs/repair.md."""

from benchmarks.record import stored
from fairattn.reports.tables import Table, percent, span

_MODELS = {"original": "original", "none": "mended", "100": "mended, 100 labels"}


def gains() -> list[Table | str | None]:
    rows = []
    for found in stored("repair").values():
        for key, title in _MODELS.items():
            model, verdict = found[key], found[key].get("verdict")
            worst, odds = (
                f"{percent(model[name])} ({span(model['intervals'][name])})"
                for name in ("worst_group_accuracy", "equalized_odds")
            )
            outcome = verdict["outcome"].replace("_", " ") if verdict else ""
            rows.append([found["title"] * (key == "original"), title, percent(model["accuracy"]), worst, odds, outcome])
    return [Table(["Task", "Model", "Accuracy", "Worst group", "EOd", "Verdict"], rows, text_columns=2)]


def costs() -> list[Table | str | None]:
    rows = []
    for found in stored("repair").values():
        ratios = (f"{found['none'][name] / found['one_pass'][name]:.1f}" for name in ("flops", "cpu_seconds"))
        counts = " / ".join(f"{count:,}" for count in found["rows"].values())
        rows.append([found["title"], found["hardware"]["cpu"], counts, *ratios])
    header = ["Task", "One core of", "Rows to mend / choose / test", "FLOPs, in passes", "CPU time, in passes"]
    return [Table(header, rows, text_columns=2)]


TABLES = {"repair": gains, "repair-cost": costs}
