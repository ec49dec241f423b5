"""The table of FairTrainer in docs/wrapping.md."""

from statistics import fmean

from benchmarks.record import machine, stored
from benchmarks.repair.run import TASKS
from benchmarks.trainer.run import WITH_LORA
from fairattn.reports.tables import Table, percent, span


def table() -> list[Table | str | None]:
    found, rows = stored("trainer"), []
    for task in TASKS:
        seeds = [part for name, part in found.items() if name.startswith(task.data)]
        figures = [
            " / ".join(percent(fmean(seed[model][key] for seed in seeds)) for key in seeds[0][model])
            for model in ("plain", "matched", "candidate")
        ]
        gains = [seed["verdict"]["gain_over_matched"] for seed in seeds]
        intervals = "; ".join(span((gain["low"], gain["high"])) for gain in gains)
        ratio = fmean(seed["seconds"]["whole"] / seed["seconds"]["training"] for seed in seeds)
        rows.append([f"{task}{', LoRA' * (task.data == WITH_LORA)}", *figures, intervals, f"{ratio:.2f}"])
    header = [
        "Accuracy / worst group",
        "Trainer",
        "Same threshold",
        "FairTrainer",
        "Gain over the same threshold",
        "Time",
    ]
    return [Table(header, rows), machine(seeds[0]["hardware"])]
