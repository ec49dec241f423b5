"""The optimiser, its learning rate over a stage, and its state as plain tensors."""

import math

import torch
from torch import Tensor, nn

from fairattn.training.config import TrainConfig


def make_optimizer(
    parameters: list[nn.Parameter], own_rates: dict[nn.Parameter, float], config: TrainConfig
) -> torch.optim.Optimizer:
    alike: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in parameters:
        decay = config.weight_decay if parameter.ndim > 1 else 0.0  # biases and norms' scales do not decay
        alike.setdefault((own_rates.get(parameter, config.lr), decay), []).append(parameter)
    groups = [{"params": chosen, "peak_lr": lr, "weight_decay": decay} for (lr, decay), chosen in alike.items()]
    if config.optimizer == "sgd":
        return torch.optim.SGD(groups, lr=config.lr, momentum=config.momentum)
    return torch.optim.AdamW(groups, lr=config.lr, fused=True)


def lr_factor(start: float, end: float, config: TrainConfig) -> float:
    """The share of the peak rate for a step that takes the stage from progress `start` to `end`, both in 0..1."""
    if end < config.warmup:
        return end / config.warmup
    passed = min(1.0, max(0.0, start - config.warmup) / (1 - config.warmup))
    return {"linear": 1 - passed, "cosine": (1 + math.cos(math.pi * passed)) / 2, "none": 1.0}[config.decay]


def optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    states = optimizer.state_dict()["state"]
    return {f"{n}.{name}": value for n, state in states.items() for name, value in state.items() if value is not None}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    states: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        number, name = key.split(".", 1)
        states.setdefault(int(number), {})[name] = value
    optimizer.load_state_dict({"state": states, "param_groups": optimizer.state_dict()["param_groups"]})


def changing_state(module: nn.Module) -> dict[str, Tensor]:
    """The module's state without its frozen weights, which the recipe gives back."""
    frozen = {name for name, weight in module.named_parameters(remove_duplicate=False) if not weight.requires_grad}
    return {name: tensor for name, tensor in module.state_dict().items() if name not in frozen}


def snapshot(module: nn.Module) -> dict[str, Tensor]:
    """A copy of `changing_state` on the CPU, which later changes to the module leave alone."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in changing_state(module).items()}
