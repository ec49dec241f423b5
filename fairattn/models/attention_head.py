"""A light block of attention with value alignment, as a head on a frozen encoder's tokens."""

from typing import Any

from fairattn.attention.config import DebiasConfig
from fairattn.attention.debiaser import debiasers
from fairattn.attention.wrap import apply_config
from fairattn.models.classifier import Classifier

BLOCK = DebiasConfig(
    placement="append", normalize=False, absolute=False, block_heads=6, block_head_size=16, block_mlp_ratio=0
)
TRAINING: dict[str, Any] = {
    "epochs": 3,
    "batch_size": 64,
    "gradient_accumulation": 1,
    "optimizer": "adamw",
    "lr": 2e-3,
    "head_lr": None,
    "weight_decay": 0.05,
    "warmup": 0.2,
    "decay": "cosine",
}


def can_take_attention_head(template: Classifier) -> bool:
    """Whether the model is plain, has all its layers frozen, and can be read from a class token."""
    anatomy = template.anatomy
    if anatomy is None or template.frozen_layers != len(anatomy.layers) or debiasers(template):
        return False
    return anatomy.family == "dinov2" or template.reads_only_class_token


def with_attention_head(template: Classifier) -> Classifier:
    """A copy with the block appended and a new last linear layer. It shares the frozen weights and cached tokens.

    New weights are drawn from torch's global generator.
    """
    model = template.fresh_copy()
    assert model.anatomy is not None
    model.head.reset_parameters()
    apply_config(model.model, BLOCK)
    if model.anatomy.family == "dinov2":
        model.read_class_token_only()
    return model
