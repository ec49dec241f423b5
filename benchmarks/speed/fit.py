"""Whole commands, each timed once in a process of its own: `fit` beside the plain script, and on ten times the rows."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.record import required_folder
from benchmarks.speed.scale import SMALL, write_encoder, write_table
from benchmarks.speed.timing import Timing
from fairattn.runs.result import read_result

Rows = dict[str, dict[str, Timing]]
PEER = Path(__file__).with_name("peer.py")
# A child reports its own peak, since getrusage would start from its parent's.
_REPORTING = """
import atexit, runpy, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
sys.argv.pop(0)
(runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module)(sys.argv[0], run_name="__main__")
"""


def process(cache: Path, program: str | Path, *arguments: str | Path) -> Timing:
    command, began = [sys.executable, "-c", _REPORTING, program, *arguments], time.perf_counter()
    done = subprocess.run(command, env=os.environ | {"FAIRATTN_CACHE": str(cache)}, capture_output=True, check=True)
    return Timing(time.perf_counter() - began, int(re.findall(rb"VmHWM:\s*(\d+)", done.stderr)[0]) / 1024)


def _against_the_peer(name: str, data: str, column: str, target: str, attribute: str) -> Rows:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = required_folder(data), Path(scratch, "run")
        peer = process(Path(scratch), PEER, folder, column, target)
        columns = ("--input", column, "--target", target, "--sensitive", attribute)
        ours = process(Path(scratch), "fairattn", "fit", folder, *columns, "--out", out)
        stages = [stage for stage in read_result(out).cost["stages"] if stage["shared"]]
    # The test rows are read in float32, so one run gives both rates.
    quick, plain = ([s for s in stages if s["name"].startswith("encode test") == is_test] for is_test in (False, True))
    flops, seconds = (sum(stage[unit] for stage in quick) for unit in ("flops", "seconds"))
    in_float32 = flops * plain[0]["seconds"] / plain[0]["flops"]
    return {
        f"peer_{name}": {"fairattn": ours, "other": peer},
        f"precision_{name}": {"fairattn": Timing(seconds, None), "other": Timing(in_float32, None)},
    }


def pictures() -> Rows:
    return _against_the_peer("pictures", "utkface", "image", "age50", "gender")


def texts() -> Rows:
    return _against_the_peer("texts", "edos", "text", "sexist", "women_word")


def fit_scale() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        folder, found = Path(name), {}
        model = f"model.name={write_encoder(folder / 'model')}"
        for side, rows in (("other", SMALL), ("fairattn", 10 * SMALL)):
            table = write_table(folder / f"{rows}.csv", rows)
            found[side] = process(folder, "fairattn", "fit", table, model, "--out", folder / side)
    return {"fit_scale": found}
