"""Ten times the rows, each size in a process of its own: read a table, fill the cache and train.

`python -m benchmarks.speed.scale` does the same for `fit` on pictures, within the cache's bound and past it.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from benchmarks.record import machine, run_parts, stored
from benchmarks.speed.timing import Timing
from fairattn.reports.tables import Table
from fairattn.runs.environment import hardware
from fairattn.runs.predictions import csv_rows
from fairattn.runs.result import read_result

SMALL = 20_000
WORDS = [f"w{number}" for number in range(1000)]
# The child reports on itself, to leave the imports out of its time. Its memory is all that it ever held.
_CHILD = """
import json, sys, time
from benchmarks.speed.timing import status_mb
import fairattn.experiments.train, transformers.models.bert.modeling_bert
began = time.perf_counter()
fairattn.train(json.loads(sys.argv[1]), out=sys.argv[2])
print(json.dumps([time.perf_counter() - began, status_mb("VmHWM")]))
"""
_FITTING_CHILD = """
import json, sys, time
from benchmarks.speed.timing import status_mb
from fairattn.training.encoding import cache
import fairattn.workflows.fit, transformers.models.dinov2.modeling_dinov2
began = time.process_time()
fairattn.fit(sys.argv[1], settings=sys.argv[3:], out=sys.argv[2])
print(json.dumps([time.process_time() - began, status_mb("VmHWM"), cache.entries()]))
"""
BOUNDED = ((5000, 50), (50_000, 50), (50_000, 0.2))  # pictures, and the bound in GB
SIDE = 32  # pixels, which in patches of 2 give the 257 tokens of DINOv2


def write_table(path: Path, rows: int) -> Path:
    random = np.random.default_rng(0)
    with csv_rows(path) as write:
        write([["text", "label"]])
        write([" ".join(WORDS[n] for n in random.integers(len(WORDS), size=22)), row % 2] for row in range(rows))
    return path


def write_encoder(folder: Path) -> Path:
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    transformers.BertTokenizer(vocab={token: n for n, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)
    return folder


def _run(rows: int, folder: Path) -> Timing:
    table = write_table(folder / f"{rows}.csv", rows)
    recipe = {
        "data": {"name": "table", "root": str(table), "text": "text", "target": "label"},
        "model": {"name": str(folder / "model"), "placement": "append", "freeze": True},
        "train": {"epochs": 1, "batch_size": 256, "validations_per_epoch": 1},
    }
    command = [sys.executable, "-c", _CHILD, json.dumps(recipe), str(folder / f"run-{rows}")]
    done = subprocess.run(command, env=os.environ | {"FAIRATTN_CACHE": str(folder)}, stdout=subprocess.PIPE, check=True)
    return Timing(*json.loads(done.stdout))


def scale() -> dict[str, dict[str, Timing]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_encoder(folder / "model")
        return {"scale": {"other": _run(SMALL, folder), "fairattn": _run(10 * SMALL, folder)}}


def _write_pictures(folder: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    for number in range(count):
        (path := folder / f"class-{number % 2}" / f"{number}.png").parent.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 250, (8, 8, 3), np.uint8) + np.uint8(5 * (number % 2))
        Image.fromarray(pixels).save(path)
    return folder


def _bounded(count: int, bound: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder, sizes = Path(name), {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
        torch.manual_seed(0)
        config = transformers.Dinov2Config(image_size=SIDE, patch_size=2, mlp_ratio=1, **sizes)
        transformers.Dinov2Model(config).save_pretrained(folder / "model")
        transformers.BitImageProcessor().save_pretrained(folder / "model")
        settings = [f"model.name={folder / 'model'}", f"data.image_size={SIDE}", "train.max_steps=200"]
        places = [str(_write_pictures(folder / "pictures", count)), str(folder / "run")]
        environment = os.environ | {"FAIRATTN_CACHE": name, "FAIRATTN_CACHE_GB": str(bound), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-c", _FITTING_CHILD, *places, *settings]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
        seconds, peak_mb, entries = json.loads(done.stdout)
        return {
            "cache_gb": sum(entry["bytes"] for entry in entries) / 1e9,
            "train": next(entry["rows"] for entry in entries if entry["title"].endswith("train")),
            "test": read_result(folder / "run").test["n"],
            "seconds": seconds,
            "peak_mb": peak_mb,
        }


def table() -> list[Table | str | None]:
    found, rows = stored("cache-bound"), []
    for count, bound in BOUNDED:
        run = found[f"{count}-{bound}"]
        counts = (f"{run[name]:,.0f}" for name in ("train", "test", "seconds", "peak_mb"))
        rows.append([f"{count:,}", f"{bound:g}", f"{run['cache_gb']:.2f}", *counts])
    header = ["Pictures", "Bound, GB", "Cache, GB", "Training rows", "Test rows", "CPU seconds", "Peak MB"]
    return [Table(header, rows), machine(found["hardware"])]


if __name__ == "__main__":
    parts: dict[str, Any] = {f"{count}-{bound}": partial(_bounded, count, bound) for count, bound in BOUNDED}
    run_parts("cache-bound", parts | {"hardware": partial(hardware, torch.device("cpu"), 1)})
