"""Refitting a trained model's last linear layer."""

from collections.abc import Callable

import torch
from torch import Tensor

from fairattn.experiments.stages import Stages
from fairattn.groups.heads import weighted_head
from fairattn.groups.linear import Linear
from fairattn.models.classifier import Classifier
from fairattn.training.bound_model import check_has_bias, last_layer_of, set_last_layer
from fairattn.training.rows import SplitName

ENCODER_BUDGET_SHARE = 0.9


def head_of(model: Classifier) -> tuple[Tensor, Tensor]:
    check_has_bias(model)
    weight, bias = as_tensors(last_layer_of(model)).values()
    return weight, bias


def head_inputs(stages: Stages, model: Classifier, split: SplitName, rows: Tensor) -> Tensor:
    with stages.session.charging_if_outside_a_stage():
        return torch.from_numpy(stages.bound(model).last_layer_inputs(split, rows.numpy()))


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


def set_head(model: Classifier, weight: Tensor, bias: Tensor) -> Classifier:
    return set_last_layer(model, Linear(weight.detach().cpu().numpy(), bias.detach().cpu().numpy()))
