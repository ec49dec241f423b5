"""`make repair`: repair models that were fine-tuned without fairattn, by each objective and with 0 or 100 labels."""

import os
import tempfile
import time
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import timm
import torch
import transformers
from PIL import Image

import fairattn
from benchmarks.record import run_parts, runs_folder
from benchmarks.repair import models
from benchmarks.repair.rows import rows_of
from benchmarks.suite.tasks import Task
from fairattn.cost.flops import flop_counter
from fairattn.groups.windows import Windows
from fairattn.pipeline.options import REPAIR_BUDGET
from fairattn.pipeline.repair.encoder import SharedBody
from fairattn.runs import environment
from fairattn.runs.result import Result
from fairattn.support.files import remove, replacing

TASKS = (Task("davidson", "toxic", "aae"), Task("edos", "sexist", "women_word"), Task("celeba", "Blond_Hair", "Male"))
FIGURES = ("accuracy", "worst_group_accuracy", "equalized_odds")
OTHERS: dict[str, dict[str, Any]] = {
    "100": {"use_groups": 100},
    "odds": {"objective": "equalized-odds"},
    "odds-100": {"objective": "equalized-odds", "use_groups": 100},
    "odds-all": {"objective": "equalized-odds", "use_groups": "all"},
}
TIMED_EVERY, COUNTED_EVERY = 8, 3  # of the batches of a pass; of those that are timed


def _original(task: Task, rows: pd.DataFrame) -> Path:
    folder = runs_folder("repair") / task.data / "original"
    if not folder.exists():
        with replacing(folder) as temporary:
            if "text" in rows:
                models.fine_tune_on_texts(list(rows.text), rows[task.target].tolist(), temporary)
            else:
                models.fine_tune_on_pictures(list(rows.image), rows[task.target].tolist(), temporary)
    return folder


@torch.no_grad()
def _one_pass(folder: Path, rows: pd.DataFrame) -> dict[str, float]:
    """By the model's own library, in batches of 32 of like length. An even sample of them stands for all."""
    if "text" in rows:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        tokenize = partial(transformers.AutoTokenizer.from_pretrained(folder), truncation=True)
        items = rows.text.to_numpy()[np.argsort(list(map(len, tokenize(list(rows.text))["input_ids"])))]

        def run(batch: np.ndarray) -> None:
            model(**tokenize(list(batch), padding=True, return_tensors="pt"))
    else:
        model, items = timm.create_model(f"local-dir:{folder}", pretrained=True).eval(), rows.image.to_numpy()
        steps = models.picture_steps(model)

        def run(batch: np.ndarray) -> None:
            model(torch.stack([steps(Image.open(path)) for path in batch]))

    timed = np.split(items, range(32, len(items), 32))[TIMED_EVERY // 2 :: TIMED_EVERY]
    counted = timed[COUNTED_EVERY // 2 :: COUNTED_EVERY]
    with flop_counter() as counter:
        for batch in counted:
            run(batch)
    began = time.process_time()
    for batch in timed:
        run(batch)
    return {
        "cpu_seconds": (time.process_time() - began) * len(items) / sum(map(len, timed)),
        "flops": counter.get_total_flops() * len(items) / sum(map(len, counted)),
    }


def _passes_kept() -> AbstractContextManager[Any]:
    """Later repairs would put the same rows through the same model. They are not timed, so they are spared that."""
    kept, windows = dict[str, Windows](), SharedBody.windows

    def once(backbone: SharedBody, model: Any, split: str, rows: np.ndarray | None = None) -> Windows:
        if split not in kept:
            kept[split] = windows(backbone, model, split, rows)
        return kept[split]

    return mock.patch.object(SharedBody, "windows", once)


def _figures(audit: dict[str, Any]) -> dict[str, Any]:
    return {name: audit[name] for name in FIGURES} | {"intervals": {name: audit["intervals"][name] for name in FIGURES}}


def _summary(result: Result) -> dict[str, Any]:
    record = result.record
    facts = {name: record["method"][name] for name in ("chosen", "encoder", "group_source")}
    return (
        _figures(record["candidate"]) | facts | {"verdict": record["verdict"], "matched": _figures(record["matched"])}
    )


def measure(task: Task) -> dict[str, Any]:
    tuning, held_out = rows_of(task.data, runs_folder("repair"))
    original, column = _original(task, tuning), "text" if "text" in held_out else "image"
    held_out[[column, task.target, task.attribute, "split"]].to_csv(
        table := original.with_name("rows.csv"), index=False
    )
    repair = partial(fairattn.repair, original, table, target=task.target, inputs=column, sensitive=task.attribute)
    repair = partial(repair, max_accuracy_loss=REPAIR_BUDGET)  # also where a gap is the objective
    # The first repair is timed whole, so it must find neither cached features nor an earlier start of its own.
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, FAIRATTN_CACHE=cache), _passes_kept():
        for name in ("none", *OTHERS):
            remove(original.with_name(name))
        one_pass, began = _one_pass(original, held_out), time.process_time()
        blind = repair(out=original.with_name("none"))
        seconds = time.process_time() - began
        others = {name: repair(out=original.with_name(name), **options) for name, options in OTHERS.items()}
    return {
        "title": str(task),
        "rows": {name: split["rows"] for name, split in blind.record["data"]["splits"].items()},
        "original": _figures(blind.record["plain"]),
        "none": _summary(blind) | {"cpu_seconds": seconds, "flops": blind.cost["flops"]},
        **{name: _summary(result) for name, result in others.items()},
        "one_pass": one_pass,
        "hardware": environment.hardware(torch.device("cpu"), 1),
    }


if __name__ == "__main__":
    run_parts("repair", {task.data: partial(measure, task) for task in TASKS})
