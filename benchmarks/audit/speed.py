"""A million rows with scores, in Python and from a file: make audit-speed. Times are the processor's, on one thread."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

import fairattn
from benchmarks.record import store
from fairattn.runs.environment import hardware

ROWS = 1_000_000
REPEATS = 3


def _seconds(work: Callable[[], object]) -> float:
    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once() -> float:
        began = used()
        work()
        return used() - began

    return statistics.median(once() for _ in range(REPEATS))


def main() -> None:
    random = np.random.default_rng(0)
    labels, groups = random.integers(2, size=ROWS), random.choice([f"group {n}" for n in range(6)], ROWS)
    scores, other = expit(random.normal(2 * labels - 1, size=(2, ROWS)))
    audit = partial(fairattn.audit, labels, scores=scores, sensitive=groups)
    seconds = {
        "in Python": _seconds(audit),
        "in Python, against a second model": _seconds(partial(audit, against=other)),
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scores.csv")
        pd.DataFrame({"label": labels, "score": scores, "group": groups}).to_csv(file, index=False)
        command = [sys.executable, "-m", "fairattn", "audit", str(file), "--score", "score", "--sensitive", "group"]
        seconds["the command on a CSV file, from start to end"] = _seconds(
            partial(subprocess.run, command, check=True, capture_output=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
        )
    print(seconds)
    store("audit-speed", {"hardware": hardware(torch.device("cpu"), 1), "seconds": seconds})


if __name__ == "__main__":
    main()
