"""Conditional value at risk: the mean of the largest share of each batch's losses."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.models.classifier import Output
from fairattn.training.learner import Batch


@register_method("cvar")
class CVaR(Method):
    class Config(Method.Config):
        alpha: float = Field(default=0.2, gt=0, le=1)

    def loss(self, batch: Batch, output: Output) -> Tensor:
        losses = F.cross_entropy(output.logits, batch.label, reduction="none").sort(descending=True).values
        count = self.config.alpha * len(losses)
        shares = (count - torch.arange(len(losses), device=losses.device)).clamp(0, 1)  # the last may be a fraction
        return (shares * losses).sum() / count
