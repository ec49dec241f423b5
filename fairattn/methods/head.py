"""Refitting a trained model's last linear layer."""

from collections.abc import Callable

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


def minimize(objective: Callable[[], Tensor], *parameters: Tensor) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=200, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        loss = objective()
        loss.backward()
        return loss

    optimizer.step(evaluate)


class Standardizer:
    """Gives features the mean 0 and deviation 1 that the first ones would have."""

    def __init__(self, features: Tensor) -> None:
        self.mean, self.deviation = features.mean(0), features.std(0, correction=0).clamp_min(1e-6)

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation

    def folded(self, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
        """The head on raw features that equals this one on standardised features."""
        return {"weight": weight / self.deviation, "bias": bias - (weight / self.deviation) @ self.mean}


def logistic_head(features: Tensor, labels: Tensor, weights: Tensor, class_count: int, c: float) -> dict[str, Tensor]:
    """The head that minimises c x weighted summed cross-entropy + |weight|^2 / 2 on standardised features."""
    standardize = Standardizer(features)
    standardised = standardize(features)
    weight = features.new_zeros(class_count, features.shape[1], requires_grad=True)
    bias = features.new_zeros(class_count, requires_grad=True)

    def objective() -> Tensor:
        losses = F.cross_entropy(F.linear(standardised, weight, bias), labels, reduction="none")
        return (weights @ losses + weight.square().sum() / (2 * c)) / len(labels)

    minimize(objective, weight, bias)
    return standardize.folded(weight, bias)


@torch.no_grad()
def set_head(model: Classifier, weight: Tensor, bias: Tensor) -> Classifier:
    model.head.weight[:, : model.head_width].copy_(weight)
    model.head.bias.copy_(bias)
    return model
