"""A user's script, on pictures in which a colour mostly follows the class. Run, it trains and writes what it found."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

import fairattn
from tests import tiny


def pictures(count, agreement, seed):
    random, rows = np.random.default_rng(seed), []
    for label in random.integers(2, size=count).tolist():
        is_red = label if random.random() < agreement else 1 - label
        colour = np.array([2 * is_red - 1, 0.3 * (2 * label - 1) + random.normal(0, 0.2), 1 - 2 * is_red])
        pixels = torch.tensor(colour[:, None, None] + random.normal(0, 0.3, (3, 8, 8)), dtype=torch.float32)
        rows.append({"pixel_values": pixels, "labels": label, "shade": ["blue", "red"][is_red]})
    return rows


def trainer(folder, kind=None, settings=None, **options):
    torch.manual_seed(0)
    model = tiny.model("vit", 2, image_size=8, num_hidden_layers=1, initializer_range=0.05)
    usual = {"num_train_epochs": 1, "per_device_train_batch_size": 50, "per_device_eval_batch_size": 128}
    usual |= {"learning_rate": 2e-3, "use_cpu": True, "disable_tqdm": True}
    args = transformers.TrainingArguments(str(folder), **usual | (settings or {}))
    data = {"train_dataset": pictures(1000, 0.93, 0), "eval_dataset": pictures(601, 0.93, 1)}
    if kind is None:
        data |= {"test_dataset": pictures(401, 0.5, 2), "sensitive": "shade"}
    return (kind or fairattn.FairTrainer)(options.pop("model", model), args, **data | options)


if __name__ == "__main__":
    made = trainer(sys.argv[1], settings={"per_device_train_batch_size": 25})
    made.train()
    made.save_model()
    found = {"record": made.record, "head": made.model.classifier.weight.tolist(), "processes": made.args.world_size}
    Path(sys.argv[1], f"{made.args.process_index}.json").write_text(json.dumps(found))
