"""`make startup`: the whole process of predicting one text, from a MiniLM run and from its export."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks.record import machine, store, stored
from benchmarks.speed.timing import side_by_side
from fairattn.reports.tables import Table, significant
from fairattn.runs.environment import hardware

TEXT, REPEATS = "The plot was poor.", 5


def command(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "fairattn", *arguments], check=True, capture_output=True)


def measure(folder: Path) -> dict[str, float]:
    rows = (f"{word} number {number},{word}\n" for number in range(100) for word in ("good", "poor"))
    (folder / "rows.csv").write_text("".join(["text,label\n", *rows]))
    command("fit", folder / "rows.csv", "--out", folder / "run")
    command("export", folder / "run", "--out", folder / "export")
    contenders = {name: partial(command, "predict", folder / name, TEXT) for name in ("run", "export")}
    return {name: timing.seconds for name, timing in side_by_side(contenders, REPEATS).items()}


def table() -> list[Table | str | None]:
    found = stored("startup")
    rows = [[f"the {name}", significant(seconds)] for name, seconds in found["seconds"].items()]
    return [Table(["One text, from", "Seconds"], rows), machine(found["hardware"])]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store("startup", {"seconds": measure(Path(scratch)), "hardware": hardware(torch.device("cpu"), 1)})
