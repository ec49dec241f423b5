"""What debiased attention costs LoRA in a short training: MiniLM on Davidson, equal classes, on validation."""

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
STEPS, BATCH, LR, LONGEST, SCORED_ROWS, SEEDS = 40, 16, 5e-3, 32, 600, (0, 1, 2)
_ALIGNMENT = {"normalize": False, "absolute": False}

# The options of `debias`, and whether what it added is frozen, as peft alone would leave it.
SETTINGS: dict[str, tuple[dict[str, Any] | None, bool]] = {
    "plain LoRA": (None, False),
    "defaults, frozen": ({}, True),
    "defaults": ({}, False),
    "no alignment": ({"alignment_weight": 0}, False),
    "alignment alone": (_ALIGNMENT, False),
    "light alignment alone": (_ALIGNMENT | {"alignment_weight": 0.1}, False),
    "appended, frozen": ({"placement": "append"}, True),
    "appended": ({"placement": "append"}, False),
    "appended, light alignment": ({"placement": "append", "alignment_weight": 0.1}, False),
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


def accuracy(options: dict[str, Any] | None, frozen: bool, seed: int) -> float:
    torch.manual_seed(seed)
    with quiet_transformers():
        model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2)
    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=8, target_modules=["query", "value"]))
    if options is not None:
        fairattn.debias(model, **options)
    weights = [weight for name, weight in model.named_parameters() if not (frozen and "fairattn" in name)]
    optimizer = torch.optim.AdamW([weight for weight in weights if weight.requires_grad], LR)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    for batch in batches("train", STEPS * BATCH, BATCH, seed):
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
    parts = {f"{name}/{seed}": partial(accuracy, *SETTINGS[name], seed) for seed in SEEDS for name in SETTINGS}
    run_parts("attention-lora", parts | {"hardware": partial(hardware, torch.device("cpu"), 1)})
