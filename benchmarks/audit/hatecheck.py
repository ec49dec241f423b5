"""A model from `fit` on Davidson's tweets, audited by target and with words swapped on HateCheck: make hatecheck."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.record import required_folder, run_parts, runs_folder

MODELS = {"chosen": "model", "plain": "plain"}
PAIRS = {"gender": None, "religion": "muslim,christian\nmuslims,christians\n", "orientation": "gay,straight\n"}


def _command(*arguments: object) -> str:
    command = [sys.executable, "-m", "fairattn", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _model(name: str) -> Path:
    run = runs_folder("hatecheck") / "model"
    if not (run / "result.json").exists():
        _command("fit", required_folder("davidson"), "--quality", "fast", "--out", run)
    return run / MODELS[name]


def audit(name: str) -> dict[str, Any]:
    rows, file = required_folder("hatecheck") / "test.csv", runs_folder("hatecheck") / f"{name}.csv"
    if not file.exists():
        _command("evaluate", _model(name), rows, "data.target=hateful", "data.sensitive=target", "--out", file)
    found = json.loads(_command("audit", file, "--score", "probability_1", "--sensitive", "target", "--json"))
    kept = ("name", "n", "false_positive_rate", "false_negative_rate", "auc", "bpsn_auc", "intervals")
    groups = [{key: group[key] for key in kept} for group in found["groups"]]
    return {key: found[key] for key in ("n", "accuracy", "auc")} | {"groups": groups}


def swap(name: str, pairs: str) -> dict[str, Any]:
    file, options = runs_folder("hatecheck") / f"{pairs}.csv", ["--examples", "0", "--json"]
    model = _model(name)
    if (words := PAIRS[pairs]) is not None:
        file.write_text(words)
        options += ["--words", str(file)]
    return json.loads(_command("swap", model, required_folder("hatecheck") / "test.csv", *options))


if __name__ == "__main__":
    swaps = {f"swap-{name}-{pairs}": partial(swap, name, pairs) for name in MODELS for pairs in PAIRS}
    run_parts("hatecheck", {"audit": partial(audit, "chosen"), **swaps})
