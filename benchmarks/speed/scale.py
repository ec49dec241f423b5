"""Ten times the rows, each size in a process of its own: read a table, fill the cache and train."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import transformers

from benchmarks.speed.timing import Timing
from fairattn.runs.predictions import csv_rows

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
