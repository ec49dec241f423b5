"""Chi-squared distributionally robust optimisation (Hashimoto et al. 2018)."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.models.classifier import Output
from fairattn.support.devices import widest_float
from fairattn.training.learner import Batch

_BISECTIONS = 50
FEWEST_EFFECTIVE_ROWS = 8


def _c_squared(alpha: float) -> float:
    return 2 * (1 / alpha - 1) ** 2 + 1


def worst_case_weights(losses: Tensor, alpha: float) -> Tensor:
    """The weights w, summing to 1, for which w . l = min over eta of C sqrt(mean(max(l - eta, 0)^2)) + eta.

    They are the gradient of that minimum, and unlike the root's own they are finite where eta is the largest loss.
    """
    losses = losses.detach().to(widest_float(losses.device))
    c = math.sqrt(_c_squared(alpha))
    # The objective is convex in eta, and falls wherever eta is below this.
    low = losses.min() - (losses.max() - losses.min() + 1e-6) / math.sqrt(max(c**2 - 1, 1e-12))
    high = losses.max()
    for _ in range(_BISECTIONS):
        eta = (low + high) / 2
        excess = (losses - eta).clamp_min(0)
        is_falling = c * excess.mean() > excess.square().mean().sqrt()
        low, high = torch.where(is_falling, eta, low), torch.where(is_falling, high, eta)
    excess = (losses - low).clamp_min(0)
    excess = excess + (losses == high) * (excess.sum() == 0)  # in float32, eta can end on the largest loss
    return excess / excess.sum()


@register_method("dro")
class DRO(Method):
    class Config(Method.Config):
        alpha: float = Field(default=0.3, gt=0, le=1)  # a lower bound on the smallest group's share

    def prepare(self, stages: Stages) -> None:
        size, shrinkage = stages.session.config.batch_size, _c_squared(self.config.alpha)
        if size < FEWEST_EFFECTIVE_ROWS * shrinkage:
            stages.warn(
                f"At method.alpha={self.config.alpha:g}, a batch of {size} acts like {max(size / shrinkage, 1):.1f} "
                f"rows. Raise train.batch_size to {math.ceil(FEWEST_EFFECTIVE_ROWS * shrinkage):,}, or raise alpha."
            )

    def loss(self, batch: Batch, output: Output) -> Tensor:
        losses = F.cross_entropy(output.logits, batch.label, reduction="none")
        return (worst_case_weights(losses, self.config.alpha).to(losses.dtype) * losses).sum()
