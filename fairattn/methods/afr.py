"""Automatic Feature Reweighting (Qiu et al. 2023): refit ERM's head on held-out rows, weighting those it doubts."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairattn.methods.head import ENCODER_BUDGET_SHARE, head_inputs, head_of, minimize, set_head
from fairattn.models.classifier import Classifier
from fairattn.training.method import Method, register_method
from fairattn.training.stages import Stages


def example_weights(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    confidence = logits.softmax(1).gather(1, labels[:, None]).squeeze(1)
    return (-gamma * confidence - torch.bincount(labels)[labels].log()).softmax(0)


def refit(
    features: Tensor, labels: Tensor, head: tuple[Tensor, Tensor], gamma: float, pull: float
) -> dict[str, Tensor]:
    features, start = features.double(), [part.double() for part in head]
    weights = example_weights(F.linear(features, start[0], start[1]), labels, gamma)
    weight, bias = (part.clone().requires_grad_() for part in start)

    def objective() -> Tensor:
        losses = F.cross_entropy(F.linear(features, weight, bias), labels, reduction="none")
        return weights @ losses + pull * ((weight - start[0]).square().sum() + (bias - start[1]).square().sum())

    minimize(objective, weight, bias)
    return {"weight": weight.float(), "bias": bias.float()}


@register_method("afr")
class AFR(Method):
    class Config(Method.Config):
        gamma: float = Field(default=4, ge=0)
        pull: float = Field(default=0.1, ge=0)  # lambda
        held_out: float = Field(default=0.2, gt=0, lt=1)

    def run(self, stages: Stages) -> Classifier:
        labels = stages.labels()
        order = torch.randperm(len(labels), generator=stages.generator("held out"))
        count = min(max(1, round(self.config.held_out * len(labels))), len(labels) - 1)
        held_out, first = order[:count], order[count:]
        model = stages.fit("erm", rows=first, select=True, budget_share=ENCODER_BUDGET_SHARE)

        def refit_head() -> dict[str, Tensor]:
            features = head_inputs(stages, model, "train", held_out)
            return refit(features, labels[held_out], head_of(model), self.config.gamma, self.config.pull)

        return set_head(model, **stages.compute("head", refit_head))
