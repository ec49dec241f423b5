"""What the manual reports beside the suite: python -m benchmarks.fit.run [PART ...]. Run `cost` on a quiet machine."""

import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import fairattn
from benchmarks.fit import planted
from benchmarks.record import required_folder, run_parts
from fairattn.runs.result import Result, read_result

SETS = 100
_MEASURED = """
import atexit, sys, fairattn.cli
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
fairattn.cli.main()
"""


def planted_verdict(seed: int, link: float) -> str:
    """One of 40 features shows the class weakly, and one a group that agrees with it in the share `link` of rows."""
    random, data = np.random.default_rng(seed), {}
    for split, rows in (("train", 3000), ("validation", 1000), ("test", 2000)):
        labels, features = random.integers(2, size=rows), random.normal(size=(rows, 40))
        groups = np.where(random.random(rows) < link, labels, 1 - labels)
        features[:, :2] += np.c_[2 * labels - 1, 2 * (2 * groups - 1)]
        data[split] = torch.utils.data.TensorDataset(*map(torch.tensor, (features.astype(np.float32), labels, groups)))
    recipe, model = {"method": {"name": "auto"}, "train": {"batch_size": 1024}}, torch.nn.Linear(40, 2)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", fairattn.FairattnWarning)
        result = fairattn.train(recipe, out=folder, model=torch.nn.Sequential(model), data=data)
    return result.record["verdict"]["outcome"]


def verdicts() -> dict[str, Any]:
    links = {"no shortcut": 0.5, "a shortcut": 0.95}
    return {name: Counter(planted_verdict(seed, link) for seed in range(SETS)) for name, link in links.items()}


def _outcome(result: Result) -> dict[str, Any]:
    record, figures = result.record, ("accuracy", "worst_group_accuracy")
    audits = {name: {figure: record[name][figure] for figure in figures} for name in ("test", "plain")}
    return audits | {"verdict": record["verdict"], "chosen": record["method"]["chosen"], "hardware": record["hardware"]}


def whole_command(*options: str) -> dict[str, Any]:
    """A whole command with an empty cache, beside the encoder's pass within it."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _MEASURED, "fit", required_folder("utkface"), "--out", Path(folder, "run")]
        environment, began = os.environ | {"FAIRATTN_CACHE": str(Path(folder, "cache"))}, time.perf_counter()
        command += ["--target", "age50", "--sensitive", "gender", "--quality", "fast", *options]
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        seconds, result = time.perf_counter() - began, read_result(Path(folder, "run"))
    return _outcome(result) | {
        "rows": sum(split["rows"] for split in result.record["data"]["splits"].values()),
        "seconds": seconds,
        "stages": {stage["name"]: stage["seconds"] for stage in result.cost["stages"]},
        "own": result.cost["own"],
        "encoder": result.cost["shared"],
        "peak_gb": int(re.findall(rb"VmHWM:\s*(\d+)", done.stderr)[0]) * 1024 / 1e9,
    }


if __name__ == "__main__":
    cost = partial(whole_command, "train.encoder_precision=float32")
    run_parts("fit", {"verdicts": verdicts, "planted": planted.measure, "cost": cost})
