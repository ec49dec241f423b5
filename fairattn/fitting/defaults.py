"""The settings of `fit` and `repair`, where they differ from a recipe's. `init` writes those of `fit`."""

import math
from typing import Any

from pydantic import Field

from fairattn.data.config import DataConfig, Names, Text
from fairattn.data.inputs import Inputs
from fairattn.models.text import text_encoders
from fairattn.runs.upgrade.records import RULES
from fairattn.settings.sections import Settings
from fairattn.support.console import note

FEWEST_STEPS, MOST_EPOCHS, BATCH_SIZE = 400, 20, 32
TEXT_ENCODER, PICTURE_ENCODER, PICTURE_SIZE = text_encoders.ENGLISH, "facebook/dinov2-small", 98


def default_encoder(inputs: Inputs, rules: int = RULES) -> tuple[str, str | None]:
    """With the reason, where there was a choice."""
    if inputs.kind != "text" or rules < 4:
        return TEXT_ENCODER if inputs.kind == "text" else PICTURE_ENCODER, None
    name, reason = text_encoders.encoder_for(inputs)
    note(f"Encoder: {name}, as {reason}")
    return name, reason


def default_sections(encoder: str, is_text: bool, train_rows: int) -> dict[str, dict[str, Any]]:
    return {
        "model": {"name": encoder, "debias": False},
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


class RepairData(DataConfig):
    """A last layer needs few rows, and a verdict many."""

    validation_share: float = Field(default=0.25, gt=0, lt=0.5)
    test_share: float = Field(default=0.35, gt=0, lt=0.5)
    max_length: int = Field(default=65536, ge=4, le=65536)  # and never more than the model's own


class RepairModel(Settings):
    name: Text
    encoder: Text = None  # whose features give the groups; None: the model's base, or else a default
    classes: Names = ()  # the data's name for each of the model's outputs, in order
