"""FairTrainer on three real tasks: make trainer. One run gives both sides, since it first trains as Trainer does."""

import tempfile
import time
import warnings
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch
import transformers
from peft import LoraConfig, get_peft_model
from PIL import Image

import fairattn
from benchmarks.record import run_parts, runs_folder
from benchmarks.repair.rows import rows_of
from benchmarks.repair.run import TASKS
from benchmarks.suite.tasks import Task
from fairattn.fitting.defaults import PICTURE_ENCODER, TEXT_ENCODER
from fairattn.runs.environment import hardware
from fairattn.training.process import keep_freed_memory

SEEDS, PICTURE_SIZE = (0,), 56
SETTINGS = {"davidson": (1e-4, 2), "edos": (2e-3, 2), "celeba": (3e-5, 1)}  # the learning rate and the epochs
WITH_LORA = "edos"


def _model_and_rows(task: Task) -> tuple[Any, Any, list[list[dict[str, Any]]]]:
    train, others = rows_of(task.data, runs_folder("repair"))
    frames = [train, *(others[others.split == name] for name in ("val", "test"))]
    if "text" in train:
        steps = transformers.AutoTokenizer.from_pretrained(TEXT_ENCODER, model_max_length=128)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(TEXT_ENCODER, num_labels=2)
    else:
        sizes = {"size": {"shortest_edge": PICTURE_SIZE}, "crop_size": dict.fromkeys(("height", "width"), PICTURE_SIZE)}
        steps = transformers.AutoImageProcessor.from_pretrained(PICTURE_ENCODER, **sizes)
        model = transformers.AutoModelForImageClassification.from_pretrained(PICTURE_ENCODER, num_labels=2)

    def encoded(row: pd.Series) -> dict[str, Any]:
        if "text" in row:
            return dict(steps(row.text, truncation=True))
        return {"pixel_values": steps(Image.open(row.image), return_tensors="pt")["pixel_values"][0]}

    if task.data == WITH_LORA:
        model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=8, target_modules=["query", "value"]))
    rows = [
        [encoded(row) | {"labels": row[task.target], "group": row[task.attribute]} for _, row in frame.iterrows()]
        for frame in frames
    ]
    return model, steps if "text" in train else None, rows


def measure(task: Task, seed: int) -> dict[str, Any]:
    transformers.set_seed(seed)
    model, tokenizer, (train, validation, test) = _model_and_rows(task)
    (rate, epochs), marks, plain_train = SETTINGS[task.data], list[float](), transformers.Trainer.train

    def timed(trainer: Any) -> Any:
        marks.append(time.process_time())
        output = plain_train(trainer)
        marks.append(time.process_time())
        return output

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(transformers.Trainer, "train", timed):
        options = {"learning_rate": rate, "num_train_epochs": epochs, "seed": seed, "save_strategy": "no"}
        sizes = {"per_device_train_batch_size": 32, "per_device_eval_batch_size": 64}
        args = transformers.TrainingArguments(folder, use_cpu=True, bf16=True, disable_tqdm=True, **options, **sizes)
        data = {"train_dataset": train, "eval_dataset": validation, "test_dataset": test, "sensitive": "group"}
        began, trainer = time.process_time(), fairattn.FairTrainer(model, args, processing_class=tokenizer, **data)
        trainer.train()
        whole = time.process_time() - began
    figures = ("accuracy", "worst_group_accuracy")
    return {name: {key: trainer.record[name][key] for key in figures} for name in ("plain", "matched", "candidate")} | {
        "verdict": trainer.verdict,
        "seconds": {"training": float(np.diff(marks)[0]), "whole": whole},
        "hardware": hardware(torch.device("cpu"), 1),
    }


if __name__ == "__main__":
    keep_freed_memory()
    warnings.simplefilter("ignore", fairattn.FairattnWarning)
    run_parts("trainer", {f"{task.data}-{seed}": partial(measure, task, seed) for seed in SEEDS for task in TASKS})
