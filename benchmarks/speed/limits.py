"""`fit --time-limit` with an empty cache, on texts that would take longer: python -m benchmarks.speed.limits."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmarks.record import machine, required_folder, run_parts, stored
from benchmarks.speed.fit import process
from fairattn.reports.tables import Table, percent, span
from fairattn.runs.environment import hardware
from fairattn.runs.result import read_result

# The default encoder would read all rows within ten minutes, and the larger one needs over a minute for the fewest.
RUNS = (("L6", "1m"), ("L6", "2m"), ("L12", "2m"), ("L12", "10m"))
TARGETS = {"edos": "sexist", "davidson": "toxic", "hatexplain": "toxic", "wikipedia": "toxic"}


def measure(size: str, limit: str) -> dict[str, Any]:
    parts = [
        pd.read_csv(file, keep_default_na=False).rename(columns={target: "label"})[["text", "label"]]
        for data, target in TARGETS.items()
        for file in sorted(required_folder(data).glob("*.csv"))
    ]
    with tempfile.TemporaryDirectory() as name:
        table, out = Path(name, "posts.csv"), Path(name, "run")
        pd.concat(parts).to_csv(table, index=False)
        encoder = f"model.name=sentence-transformers/all-MiniLM-{size}-v2"
        timing = process(Path(name), "fairattn", "fit", table, encoder, "--time-limit", limit, "--out", out)
        result = read_result(out)
    rows = {split: own["rows"] for split, own in result.record["data"]["splits"].items()}
    test = {"accuracy": result.test["accuracy"], "interval": result.test["intervals"]["accuracy"]}
    return {"seconds": timing.seconds, "rows": rows, "all_rows": sum(map(len, parts))} | test


def table() -> list[Table | str | None]:
    found = stored("time-limits")
    rows = [
        [
            f"MiniLM-{size}, {limit}",
            f"{own['seconds']:.0f}",
            *(f"{count:,}" for count in own["rows"].values()),
            f"{percent(own['accuracy'])} ({span(own['interval'])})",
        ]
        for size, limit in RUNS
        for own in [found[f"{size}-{limit}"]]
    ]
    header = [
        "Encoder and limit",
        "Seconds",
        "Training rows",
        "Validation rows",
        "Test rows",
        "Accuracy (95% interval)",
    ]
    return [Table(header, rows), f"Of {found['-'.join(RUNS[0])]['all_rows']:,} rows. {machine(found['hardware'])}"]


if __name__ == "__main__":
    parts: dict[str, Any] = {"-".join(run): partial(measure, *run) for run in RUNS}
    run_parts("time-limits", parts | {"hardware": partial(hardware, torch.device("cpu"), 1)})
