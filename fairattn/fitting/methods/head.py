"""Refitting a trained model's last linear layer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fairattn.errors import FairattnError
from fairattn.groups.heads import weighted_head
from fairattn.groups.linear import Linear
from fairattn.models.classifier import Classifier
from fairattn.training.stages import SplitName, Stages

ENCODER_BUDGET_SHARE = 0.9


def read_head(model: Classifier) -> Linear:
    head = model.head
    bias = torch.zeros(head.out_features) if head.bias is None else head.bias
    return Linear(*(part.detach().float().cpu().numpy().copy() for part in (head.weight[:, : model.head_width], bias)))


def head_of(model: Classifier) -> tuple[Tensor, Tensor]:
    if model.head.bias is None:
        raise FairattnError("This method refits the head's weights and bias, and the head has no bias. Give it one.")
    weight, bias = as_tensors(read_head(model)).values()
    return weight, bias


def head_inputs(stages: Stages, model: Classifier, split: SplitName, rows: Tensor) -> Tensor:
    check_ends_in_its_head(stages, model, split, rows[:8])
    return stages.features(model, split, rows)


def check_ends_in_its_head(stages: Stages, model: Classifier, split: SplitName, rows: Tensor) -> None:
    windows, logits = stages.windows(model, split, rows.numpy()), stages.logits(model, split, rows).numpy()
    # Loose, because of mixed precision. A second head, as in distilled DeiT, is far outside it.
    if not np.allclose(replace(windows, values=read_head(model)(windows.values)).as_logits(), logits, 0.05, 0.05):
        raise FairattnError(
            "This method needs a model whose logits come from one linear layer. Choose another of either."
        )


def minimize(objective: Callable[[], Tensor], *parameters: Tensor) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=200, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        loss = objective()
        loss.backward()
        return loss

    optimizer.step(evaluate)


def logistic_head(features: Tensor, labels: Tensor, weights: Tensor, class_count: int, c: float) -> dict[str, Tensor]:
    """The head that minimises c x weighted summed cross-entropy + |weight|^2 / 2 on standardised features."""
    # For two classes scikit-learn fits the difference of the two rows, whose squared length is twice theirs together.
    c *= 2 if len(labels.unique()) == 2 else 1
    return as_tensors(weighted_head(features.numpy(), labels.numpy(), weights.numpy(), class_count, c, tolerance=1e-5))


def as_tensors(head: Linear) -> dict[str, Tensor]:
    return {"weight": torch.tensor(head.weight, dtype=torch.float32), "bias": torch.tensor(head.bias).float()}


@torch.no_grad()
def set_head(model: Classifier, weight: Tensor, bias: Tensor) -> Classifier:
    if bias.any():
        head_of(model)
    model.head.weight[:, : model.head_width].copy_(weight)
    if model.head.bias is not None:
        model.head.bias.copy_(bias)
    return model
