"""Deep Feature Reweighting (Kirichenko et al. 2023): refit ERM's head on group-balanced validation rows."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairattn.methods.head import ENCODER_BUDGET_SHARE, head_inputs, set_head
from fairattn.models.classifier import Classifier
from fairattn.training.method import Method, register_method
from fairattn.training.stages import Stages

MOST_ROWS_OF_A_GROUP = 5000
_STEPS = 500


def sparse_regression(features: Tensor, labels: Tensor, class_count: int, c: float) -> tuple[Tensor, Tensor]:
    """Minimise c x summed cross-entropy + |weight|_1 by FISTA. In torch, so that its operations are counted."""
    inputs, targets = F.pad(features, (0, 1), value=1), F.one_hot(labels, class_count)
    step = 2 / (c * float(torch.linalg.matrix_norm(inputs, 2)) ** 2)
    threshold = F.pad(torch.full((features.shape[1],), step), (0, 1))  # the bias is free
    current = ahead = inputs.new_zeros(class_count, inputs.shape[1])
    pace = 1.0
    for _ in range(_STEPS):
        moved = ahead - step * c * ((inputs @ ahead.T).softmax(1) - targets).T @ inputs
        previous, current = current, moved - moved.clamp(-threshold, threshold)
        previous_pace, pace = pace, (1 + math.sqrt(1 + 4 * pace**2)) / 2
        ahead = current + (previous_pace - 1) / pace * (current - previous)
    return current[:, :-1], current[:, -1]


def balanced_sample(groups: Tensor, generator: torch.Generator) -> Tensor:
    members = [torch.nonzero(groups == group).squeeze(1) for group in groups.unique()]
    size = min(MOST_ROWS_OF_A_GROUP, *map(len, members))
    return torch.cat([rows[torch.randperm(len(rows), generator=generator)[:size]] for rows in members])


@register_method("dfr")
class DFR(Method):
    class Config(Method.Config):
        c: float = Field(0.3, gt=0)  # the inverse strength of the L1 penalty
        refits: int = Field(20, ge=1)

    group_labels = "validation"

    def run(self, stages: Stages) -> Classifier:
        model = stages.fit("erm", select=True, budget_share=ENCODER_BUDGET_SHARE)
        return set_head(model, **stages.compute("head", lambda: self._refit(stages, model)))

    def _refit(self, stages: Stages, model: Classifier) -> dict[str, Tensor]:
        groups = stages.true_groups("validation")
        rows = torch.nonzero(groups >= 0).squeeze(1)
        features, labels = head_inputs(stages, model, "validation", rows), stages.labels("validation")[rows]
        mean, deviation = features.mean(0), features.std(0, correction=0).clamp_min(1e-6)
        generator, fits = stages.generator("samples"), []
        for _ in range(self.config.refits):
            sample = balanced_sample(groups[rows], generator)
            standardised = (features[sample] - mean) / deviation
            fits.append(sparse_regression(standardised, labels[sample], stages.class_count, self.config.c))
        weight, bias = (torch.stack(parts).mean(0) for parts in zip(*fits, strict=True))
        return {"weight": weight / deviation, "bias": bias - (weight / deviation) @ mean}
