"""Fine-tuning on MultiNLI, against padding to 128 tokens and against transformers.Trainer."""

import tempfile
import time
from pathlib import Path

import datasets
import numpy as np
import torch
import transformers

import fairattn
from benchmarks.record import root_override
from benchmarks.speed.plain import descend
from benchmarks.speed.timing import Timing, side_by_side
from fairattn.data.loading import load_splits
from fairattn.experiments.recipes import load_recipe
from fairattn.models.pretrained import quiet_transformers

ROWS, BATCH, PADDED_BATCHES = 800, 32, 2
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def multinli() -> dict[str, dict[str, Timing]]:
    """All three train the same debiased model on the same rows. The padded way is timed on two batches and scaled."""
    recipe = load_recipe("multinli/debiased", [*root_override("multinli"), f"data.limit={ROWS}", f"model.name={MODEL}"])
    split = load_splits(recipe.data).train
    premises, hypotheses = map(list, zip(*map(split.inputs.get, range(ROWS)), strict=True))
    rows = datasets.Dataset.from_dict({"premise": premises, "hypothesis": hypotheses, "label": split.labels})
    tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.model.name)

    def model() -> torch.nn.Module:
        with quiet_transformers():
            plain = transformers.AutoModelForSequenceClassification.from_pretrained(recipe.model.name, num_labels=3)
        return fairattn.debias(plain, warmup_steps=0).train()

    def ours() -> float:
        few = rows.select(np.unique(split.labels, return_index=True)[1])  # the others validate nothing
        settings = {
            "data": {"text": ["premise", "hypothesis"], "target": "label"},
            "model": {"name": recipe.model.name},
            "train": {"epochs": 1, "batch_size": BATCH, "max_grad_norm": 1, "validations_per_epoch": 1},
        }
        with tempfile.TemporaryDirectory() as folder:
            result = fairattn.train(settings, out=Path(folder, "run"), data={"train": rows, "val": few, "test": few})
        return next(stage["seconds"] for stage in result.cost["stages"] if stage["name"] == "train")

    def trainer() -> float:
        encoded = tokenizer(premises, hypotheses, truncation=True, max_length=128)
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(
                folder,
                per_device_train_batch_size=BATCH,
                num_train_epochs=1,
                train_sampling_strategy="group_by_length",
                optim="adamw_torch_fused",
                save_strategy="no",
                logging_strategy="no",
                disable_tqdm=True,
                dataloader_pin_memory=False,
                report_to=[],
            )
            data = datasets.Dataset.from_dict({**encoded, "labels": split.labels})
            peer = transformers.Trainer(model(), arguments, train_dataset=data, processing_class=tokenizer)
            return peer.train().metrics["train_runtime"]

    def padded() -> float:
        network = model()
        optimizer, began = torch.optim.AdamW(network.parameters(), lr=1e-4), time.perf_counter()
        for start in range(0, PADDED_BATCHES * BATCH, BATCH):
            part = slice(start, start + BATCH)
            inputs = tokenizer(
                premises[part],
                hypotheses[part],
                padding="max_length",
                truncation=True,
                max_length=128,
                return_tensors="pt",
            )
            descend(optimizer, network(**inputs, labels=torch.from_numpy(split.labels[part])).loss)
        return (time.perf_counter() - began) * ROWS / (PADDED_BATCHES * BATCH)

    found = side_by_side({"fairattn": ours, "trainer": trainer, "padded": padded}, 3)
    return {f"text_{name}": {"fairattn": found["fairattn"], "other": found[name]} for name in ("padded", "trainer")}
