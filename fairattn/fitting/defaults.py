"""The settings of `fit`, apart from its data. `init` writes the same into a recipe."""

import math
from typing import Any

FEWEST_STEPS, MOST_EPOCHS, BATCH_SIZE = 400, 20, 32
TEXT_ENCODER, PICTURE_ENCODER, PICTURE_SIZE = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small", 98


def default_sections(is_text: bool, train_rows: int) -> dict[str, dict[str, Any]]:
    return {
        "model": {"name": TEXT_ENCODER if is_text else PICTURE_ENCODER, "debias": False},
        "method": {"name": "auto"},
        "train": {
            "encoder_precision": "auto",
            "epochs": min(MOST_EPOCHS, math.ceil(FEWEST_STEPS * BATCH_SIZE / train_rows)),
            "batch_size": BATCH_SIZE,
            "lr": 1e-4 if is_text else 2e-5,
            "head_lr": 1e-3,
            "max_grad_norm": 1,
        },
    }
