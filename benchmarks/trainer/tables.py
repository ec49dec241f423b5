"""The table of FairTrainer."""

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
        ratio = fmean((own["whole"] - own["test"]) / own["training"] for own in (seed["seconds"] for seed in seeds))
        memory = max(seed["peak_kb"]["whole"] / seed["peak_kb"]["training"] for seed in seeds)
        title = f"{task}{', LoRA' * (task.data == WITH_LORA)}"
        rows.append([title, *figures, intervals, f"{ratio:.2f}", f"{memory:.2f}"])
    header = [
        "Accuracy / worst group",
        "Trainer",
        "Same threshold",
        "FairTrainer",
        "Gain over the same threshold",
        "Time",
        "Memory",
    ]
    return [Table(header, rows), machine(seeds[0]["hardware"])]
