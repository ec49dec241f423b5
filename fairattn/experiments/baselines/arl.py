"""Adversarially Reweighted Learning (Lahoti et al. 2020): a linear adversary moves weight to where the loss is."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.models.classifier import Output
from fairattn.training.learner import Batch


@register_method("arl")
class ARL(Method):
    class Config(Method.Config):
        warmup_batches: int = Field(default=50, ge=0)
        adversary_lr: float = Field(default=1e-3, gt=0)

    batches_seen: Tensor

    def prepare(self, stages: Stages) -> None:
        model = stages.new_model()
        self.class_count = stages.class_count
        self.adversary = nn.Linear((model.head_width or model.head.in_features) + stages.class_count, 1)
        nn.init.zeros_(self.adversary.weight)
        nn.init.zeros_(self.adversary.bias)
        self.own_lr = self.config.adversary_lr
        self.register_buffer("batches_seen", torch.tensor(0))

    def example_weights(self, features: Tensor, label: Tensor) -> Tensor:
        seen = torch.cat([features.detach(), F.one_hot(label, self.class_count)], dim=1)
        scores = self.adversary(seen).squeeze(1).float().sigmoid()
        return 1 + scores / scores.mean().clamp_min(1e-12)

    def loss(self, batch: Batch, output: Output) -> Tensor:
        losses = F.cross_entropy(output.logits, batch.label, reduction="none")
        weights = self.example_weights(output.features, batch.label)
        weights = torch.where(self.batches_seen < self.config.warmup_batches, 1.0, weights)
        self.batches_seen += 1
        # The same value with the gradient's sign turned, so that one descent step is an ascent for the adversary.
        return ((2 * weights.detach() - weights) * losses).mean()
