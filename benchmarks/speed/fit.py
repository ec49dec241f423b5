"""Whole commands, each timed once in a process of its own: `fit` beside the plain script, and beside itself."""

import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import pandas as pd

import fairattn
from benchmarks.record import required_folder
from benchmarks.speed.scale import write_encoder, write_table
from benchmarks.speed.timing import Timing, side_by_side
from fairattn.runs.result import read_result
from fairattn.workflows.export import export

Rows = dict[str, dict[str, Timing]]
SMALL = 100_000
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


def two_processes(cache: Path, *arguments: str | Path) -> Timing:
    launch = ("torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc_per_node=2", "-m", "fairattn")
    with mock.patch.dict(os.environ, ACCELERATE_USE_CPU="true"):
        return Timing(process(cache, *launch, *arguments).seconds, None)


def _against_the_peer(name: str, data: str, column: str, target: str, attribute: str) -> Rows:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = required_folder(data), Path(scratch, "run")
        peer = process(Path(scratch), PEER, folder, column, target, "fast")
        columns = ("--input", column, "--target", target, "--sensitive", attribute, "--quality", "fast")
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


def _predicting(export: Path, texts: list[str]) -> None:
    fairattn.predict(export, texts)


def variations() -> Rows:
    """GoEmotions with one label on one thread, beside all its labels, and its two exports."""
    data = required_folder("goemotions")
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        folder = Path(name)
        (folder / "one").mkdir()
        for file in data.glob("*.csv"):
            rows = pd.read_csv(file, keep_default_na=False)
            rows.assign(labels=rows["labels"].str.contains("neutral").astype(int)).to_csv(
                folder / "one" / file.name, index=False
            )
        one, several = (
            process(folder / f"cache-{n}", "fairattn", "fit", own, "--out", folder / f"run-{n}")
            for n, own in enumerate((folder / "one", data))
        )
        exports = {"other": folder / "float32", "fairattn": folder / "int8"}
        for side, out in exports.items():
            export(folder / "run-0", out, int8=side == "fairattn")
        texts = pd.read_csv(data / "test.csv", keep_default_na=False).text.tolist()[:1000]
        return {
            "labels": {"fairattn": several, "other": one},
            "int8_export": side_by_side({side: partial(_predicting, out, texts) for side, out in exports.items()}, 1),
        }


def fit_scale() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        folder, found = Path(name), {}
        model = f"model.name={write_encoder(folder / 'model')}"
        for side, rows in (("other", SMALL), ("fairattn", 10 * SMALL)):
            table = write_table(folder / f"{rows}.csv", rows)
            found[side] = process(folder, "fairattn", "fit", table, model, "--out", folder / side)
    return {"fit_scale": found}
