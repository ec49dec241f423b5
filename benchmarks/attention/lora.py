"""What debiased attention costs in a short training: MiniLM on Davidson, equal classes, on validation."""

from functools import cache, partial
from typing import Any

import pandas as pd
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import fairattn
from benchmarks.record import required_folder, run_parts
from fairattn.models.pretrained import quiet_transformers
from fairattn.runs.environment import hardware
from fairattn.training.process import keep_freed_memory

NAME = "sentence-transformers/all-MiniLM-L6-v2"
BATCH, LONGEST, SCORED_ROWS, SEEDS = 16, 32, 600, (0, 1, 2)
TRAININGS = {"LoRA": (40, 5e-3), "all weights": (120, 1e-4)}  # steps and learning rate
# The options of `debias`.
SETTINGS: dict[str, dict[str, Any] | None] = {
    "unwrapped": None,
    "defaults": {},
    "appended": {"placement": "append"},
    "no warm-up": {"warmup_steps": 0},
}


@cache
def table_of(split: str) -> pd.DataFrame:
    return pd.read_csv(required_folder("davidson") / f"{split}.csv", keep_default_na=False)


def batches(split: str, count: int, size: int, seed: int) -> list[dict[str, torch.Tensor]]:
    rows = table_of(split).groupby("toxic").sample(count // 2, random_state=seed).sample(frac=1, random_state=seed)
    tokenize = partial(AutoTokenizer.from_pretrained(NAME), padding=True, truncation=True, max_length=LONGEST)
    parts = (rows[start : start + size] for start in range(0, count, size))
    return [
        {**tokenize(part.text.tolist(), return_tensors="pt"), "labels": torch.tensor(part.toxic.tolist())}
        for part in parts
    ]


def accuracy(options: dict[str, Any] | None, training: str, seed: int) -> float:
    steps, rate = TRAININGS[training]
    torch.manual_seed(seed)
    with quiet_transformers():
        model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2)
    if training == "LoRA":
        model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=8, target_modules=["query", "value"]))
    if options is not None:
        fairattn.debias(model, **options)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for batch in batches("train", steps * BATCH, BATCH, seed):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = model.train()(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)  # as Trainer does
        optimizer.step()
        schedule.step()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        scored = batches("val", SCORED_ROWS, 50, 0)
        return float(
            torch.cat([model.eval()(**rows).logits.argmax(1) == rows["labels"] for rows in scored]).float().mean()
        )


if __name__ == "__main__":
    keep_freed_memory()
    parts = {
        f"{name}/{seed} {training}": partial(accuracy, options, training, seed)
        for seed in SEEDS
        for name, options in SETTINGS.items()
        for training in TRAININGS
    }
    run_parts("attention-lora", parts | {"hardware": partial(hardware, torch.device("cpu"), 1)})
