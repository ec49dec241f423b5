"""Learning from Failure (Nam et al. 2020): weight up what a deliberately biased twin finds hard."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.models.classifier import Classifier, Output
from fairattn.training.learner import Batch, run_model


class LossMemory(nn.Module):
    """Each example's running loss. With `scaling`, it is relative to the largest in its class."""

    labels: Tensor
    average: Tensor

    def __init__(self, labels: Tensor, smoothing: float, scaling: bool = True) -> None:
        super().__init__()
        self.smoothing, self.scaling, self.class_count = smoothing, scaling, int(labels.max()) + 1
        self.register_buffer("labels", labels, persistent=False)
        self.register_buffer("average", torch.full((len(labels),), -1.0))  # -1 until the first visit

    def forward(self, index: Tensor, losses: Tensor) -> Tensor:
        before = self.average[index]
        self.average[index] = torch.where(before < 0, losses, self.smoothing * before + (1 - self.smoothing) * losses)
        if not self.scaling:
            return self.average[index]
        largest = losses.new_zeros(self.class_count).scatter_reduce(0, self.labels, self.average, "amax")
        return self.average[index] / largest[self.labels[index]].clamp_min(1e-12)


def relative_difficulty(biased: Tensor, other: Tensor) -> Tensor:
    return biased / (biased + other + 1e-8)


def generalized_cross_entropy(losses: Tensor, q: float) -> Tensor:
    return (1 - torch.exp(-q * losses)) / q  # exp(-l) is the label's probability


def _with_new_head(model: Classifier) -> Classifier:
    model.head.reset_parameters()
    return model


@register_method("lff")
class LfF(Method):
    class Config(Method.Config):
        q: float = Field(default=0.7, gt=0, le=1)
        smoothing: float = Field(default=0.7, ge=0, lt=1)
        own_start: bool = False  # whether the twin's last layer starts from other weights
        floor: float = Field(default=0, ge=0)  # added to every weight, as a multiple of their mean

    def prepare(self, stages: Stages) -> None:
        self.biased = stages.new_model()
        if self.config.own_start:
            self.biased = stages.derive(self.biased, _with_new_head)
        self.biased_memory = LossMemory(stages.labels(), self.config.smoothing)
        self.memory = LossMemory(stages.labels(), self.config.smoothing)

    def loss(self, batch: Batch, output: Output) -> Tensor:
        losses = F.cross_entropy(output.logits, batch.label, reduction="none")
        biased_losses = F.cross_entropy(run_model(self.biased, batch).logits, batch.label, reduction="none")
        weights = relative_difficulty(
            self.biased_memory(batch.index, biased_losses.detach()), self.memory(batch.index, losses.detach())
        )
        weights = weights + self.config.floor * weights.mean()
        return generalized_cross_entropy(biased_losses, self.config.q).mean() + (weights * losses).mean()
