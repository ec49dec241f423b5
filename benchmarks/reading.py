"""Reading tables of a million rows, beside another checkout: python -m benchmarks.reading OTHER_CHECKOUT."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

ROWS, ROUNDS = 1_000_000, 2
# Each checkout runs this in a process of its own. It prints CPU seconds.
_READER = """
import json, sys, time
from pathlib import Path
import pandas, scipy.sparse.csgraph
from fairattn.data.config import DataConfig
from fairattn.data.sources import load_splits
try:
    from fairattn.data.table_reader import Table
except ImportError:
    from fairattn.data.table import Table
path, names, began = Path(sys.argv[1]), ["text", "label", "group"], time.process_time()
if sys.argv[2] == "rows":
    count = sum(1 for _ in Table(path, names).rows(names))
else:
    splits = load_splits(DataConfig(name="table", root=path, text="text", target="label", sensitive="group"))
    splits.fingerprint()
    count = sum(len(split) for _, split in splits.items())
print(json.dumps([count, time.process_time() - began]))
"""


def write_tables(folder: Path) -> list[Path]:
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"text": [f"a short review with some words, number {row}" for row in range(ROWS)]})
    frame = frame.assign(label=random.integers(2, size=ROWS), group=random.choice(["north", "south"], ROWS))
    frame.to_csv(folder / "quoted.csv", index=False)
    frame.to_csv(folder / "quoted.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1})
    frame.to_csv(folder / "unquoted.tsv", index=False, sep="\t")
    frame.to_json(folder / "lines.jsonl", orient="records", lines=True)
    frame.to_parquet(folder / "columns.parquet")
    return sorted(folder.iterdir())


def seconds(checkout: Path, path: Path, work: str) -> float:
    environment = os.environ | {"PYTHONPATH": str(checkout), "FAIRATTN_CACHE": str(path.parent / "cache")}
    command = [sys.executable, "-c", _READER, str(path), work]
    count, taken = json.loads(subprocess.check_output(command, env=environment, cwd=checkout))
    assert count == ROWS, (checkout, path, count)
    return float(taken)


def main(other: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = write_tables(Path(folder))
        for path, work in [*((path, "rows") for path in paths), (Path(folder, "quoted.csv"), "splits")]:
            rounds = [[seconds(side, path, work) for side in (Path(__file__).parents[1], other)] for _ in range(ROUNDS)]
            here, there = np.min(rounds, axis=0)
            print(f"{path.name}, {work}: {here:.2f} s here, {there:.2f} s there, {here / there:.2f}x", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
