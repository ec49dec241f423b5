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

LIMITS, ENCODER = ("1m", "2m", "10m"), "sentence-transformers/all-MiniLM-L12-v2"
TARGETS = {"edos": "sexist", "davidson": "toxic", "hatexplain": "toxic", "wikipedia": "toxic"}


def measure(limit: str) -> dict[str, Any]:
    parts = [
        pd.read_csv(file, keep_default_na=False).rename(columns={target: "label"})[["text", "label"]]
        for data, target in TARGETS.items()
        for file in sorted(required_folder(data).glob("*.csv"))
    ]
    with tempfile.TemporaryDirectory() as name:
        table, out = Path(name, "posts.csv"), Path(name, "run")
        pd.concat(parts).to_csv(table, index=False)
        timing = process(
            Path(name), "fairattn", "fit", table, f"model.name={ENCODER}", "--time-limit", limit, "--out", out
        )
        result = read_result(out)
    rows = {split: own["rows"] for split, own in result.record["data"]["splits"].items()}
    test = {"accuracy": result.test["accuracy"], "interval": result.test["intervals"]["accuracy"]}
    return {"seconds": timing.seconds, "rows": rows, "all_rows": sum(map(len, parts))} | test


def table() -> list[Table | str | None]:
    found = stored("time-limits")
    rows = [
        [
            limit,
            f"{own['seconds']:.0f}",
            *(f"{count:,}" for count in own["rows"].values()),
            f"{percent(own['accuracy'])} ({span(own['interval'])})",
        ]
        for limit in LIMITS
        for own in [found[limit]]
    ]
    header = ["Limit", "Seconds", "Training rows", "Validation rows", "Test rows", "Accuracy (95% interval)"]
    return [Table(header, rows), f"Of {found[LIMITS[0]]['all_rows']:,} rows. {machine(found['hardware'])}"]


if __name__ == "__main__":
    parts: dict[str, Any] = {limit: partial(measure, limit) for limit in LIMITS}
    run_parts("time-limits", parts | {"hardware": partial(hardware, torch.device("cpu"), 1)})
