"""Refitting a trained model's last linear layer."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fairattn.errors import FairattnError
from fairattn.models.classifier import Classifier
from fairattn.training.stages import SplitName, Stages

ENCODER_BUDGET_SHARE = 0.9


def head_of(model: Classifier) -> tuple[Tensor, Tensor]:
    head = model.head
    if head.bias is None:
        raise FairattnError("This method refits the head's weights and bias, and the head has no bias. Give it one.")
    return head.weight.detach()[:, : model.head_width].cpu(), head.bias.detach().cpu()


def head_inputs(stages: Stages, model: Classifier, split: SplitName, rows: Tensor) -> Tensor:
    features = stages.features(model, split, rows)
    # Loose, because of mixed precision. A second head, as in distilled DeiT, is far outside it.
    logits = stages.logits(model, split, rows[:8])
    if features.ndim != 2 or not torch.allclose(F.linear(features[:8], *head_of(model)), logits, atol=0.05, rtol=0.05):
        raise FairattnError(
            "This method needs a model whose logits come from one linear layer. Choose another of either."
        )
    return features


@torch.no_grad()
def set_head(model: Classifier, weight: Tensor, bias: Tensor) -> Classifier:
    model.head.weight[:, : model.head_width].copy_(weight)
    model.head.bias.copy_(bias)
    return model
