"""A cold `fit` at the default quality on 3,000 pictures: beside the script, and on two processes beside one."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import pandas as pd

from benchmarks.record import required_folder
from benchmarks.speed.fit import PEER, Rows, process, two_processes
from benchmarks.speed.timing import Timing
from fairattn.runs.result import read_result

ROWS = {"train": 2100, "val": 450, "test": 450}


def _write_tables(folder: Path) -> Path:
    source = required_folder("utkface")
    folder.mkdir()
    for split, count in ROWS.items():
        rows = pd.read_csv(source / f"{split}.csv").sample(count, random_state=0)
        rows.assign(image=[source / path for path in rows["image"]]).to_csv(folder / f"{split}.csv", index=False)
    return folder


def _encoding(run: Path) -> Timing:
    return Timing(read_result(run).cost["shared"]["seconds"], None)


def standard() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = _write_tables(folder / "data")

        def fit(title: str) -> tuple[str | Path, ...]:
            columns = ("--input", "image", "--target", "age50", "--sensitive", "gender")
            return "fit", data, *columns, "--out", folder / title

        ours = process(folder / "cache", "fairattn", *fit("run"))
        script = process(folder / "cache", PEER, data, "image", "age50", "standard")
        with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
            two = two_processes(folder / "cache-two", *fit("two"))
            one = process(folder / "cache-one", "fairattn", *fit("one"))
        return {
            "peer": {"fairattn": ours, "other": script},
            "two_encoding": {"fairattn": _encoding(folder / "two"), "other": _encoding(folder / "one")},
            "two_whole": {"fairattn": two, "other": Timing(one.seconds, None)},
        }
