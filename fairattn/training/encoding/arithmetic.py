"""The arithmetic of frozen layers. On a CPU it is quickest with the oneDNN kernels that come with torch.

torch does not document these operators, and no public call replaces them. `torch.ao`'s dynamic quantisation is
deprecated and rounds its inputs more coarsely, and `Tensor.to_mkldnn` copies each layer's input and output.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import flop_registry, register_flop_formula

from fairattn.models.classifier import Classifier, Patch, patched
from fairattn.models.preprocessing import ModelInputs
from fairattn.training.config import Precision
from fairattn.training.session import Session


def _products(levels: Tensor, step: float, zero: int, packed: Tensor, scales: Tensor, bias: Tensor | None) -> Tensor:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    return torch.ops.onednn.qlinear_pointwise(
        levels, step, zero, packed, scales, zeros, bias, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def highest_weight() -> int:
    """A processor without VNNI adds two products in 16 bits, where only 7-bit weights cannot overflow."""
    packed = torch.ops.onednn.qlinear_prepack(torch.full((64, 64), 127, dtype=torch.int8), None)
    sums = _products(torch.full((64, 64), 255, dtype=torch.uint8), 1.0, 0, packed, torch.ones(64), None)
    return 127 if (sums == 64 * 127 * 255).all() else 63


def int8_linear(layer: nn.Linear, charge: Callable[[int], None]) -> Callable[[Tensor], Tensor]:
    """The layer's forward pass. Weights have a scale for each output, and all inputs of a call share one.

    `charge` is told of the operations, which torch's counter cannot see.
    """
    weight, bias = layer.weight.detach().float(), None if layer.bias is None else layer.bias.detach().float()
    scales = weight.abs().amax(1).clamp_min(1e-12) / highest_weight()
    packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), None)

    def forward(tokens: Tensor) -> Tensor:
        charge(2 * tokens.numel() * layer.out_features)
        rows = tokens.float().reshape(-1, layer.in_features)
        low, high = map(float, rows.aminmax())
        low, high = min(low, 0), max(high, 1e-12)
        step = (high - low) / 254  # one level is spare, because the zero is rounded up
        zero = int(-low / step) + 1
        # The cast rounds down. It goes by int16, because torch's direct one is not vectorised.
        levels = torch.add(torch.tensor(zero + 0.5), rows, alpha=1 / step).to(torch.int16).to(torch.uint8)
        return _products(levels, step, zero, packed, scales, bias).view(*tokens.shape[:-1], -1)

    return forward


def has_bfloat16() -> bool:
    """Without it, even trying takes seconds."""
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _float32_linear(layer: nn.Linear, tokens: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(tokens, layer.weight, layer.bias, "none", [], "")


if torch.backends.mkldnn.is_available() and torch.ops.mkldnn._linear_pointwise not in flop_registry:

    @register_flop_formula(torch.ops.mkldnn._linear_pointwise)
    def _operations(inputs: torch.Size, weight: torch.Size, *args: Any, **kwargs: Any) -> int:
        return 2 * math.prod(inputs) * weight[0]


def float32_patches(modules: Iterable[nn.Module]) -> list[Patch]:
    """For inference. torch's own product goes through MKL, which leaves AVX-512 unused on AMD's processors."""
    has_wide_vectors = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    if not has_wide_vectors or torch.is_autocast_enabled("cpu"):
        return []
    return [
        (layer, "forward", partial(_float32_linear, layer))
        for layer in modules
        if type(layer) is nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32
        if "forward" not in vars(layer)  # such as accelerate's hooks, which a patch would skip and then remove
    ]


@dataclass
class Arithmetic:
    model: Classifier
    session: Session
    precision: Precision | None = None  # without one, the frozen layers compute as the rest of the run does

    @property
    def key(self) -> str:
        """What sets its features apart in the cache."""
        if self.precision is None:
            return self.session.accelerator.mixed_precision.replace("no", "")
        return {"float32": "", "bfloat16": "bf16", "int8": "int8"}[self.precision]

    @cached_property
    def _faster_layers(self) -> list[Patch]:
        layers = [layer for part in self.model.frozen_modules() for layer in part.modules() if type(layer) is nn.Linear]
        if self.precision != "int8":
            return float32_patches(layers)
        if not layers:
            raise RuntimeError("the frozen part has no linear layers")
        return [(layer, "forward", int8_linear(layer, self.session.meter.flops.add)) for layer in layers]

    def encode(self, inputs: ModelInputs) -> Tensor:
        if self.precision == "bfloat16":
            applied: Any = torch.autocast(self.session.device.type, torch.bfloat16)
        elif self.precision is None and self.key:
            applied = self.session.accelerator.autocast()
        else:
            applied = patched(self._faster_layers)
        with applied:
            return self.model.encode(inputs)
