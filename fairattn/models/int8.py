"""Linear layers in 8-bit integers on a CPU, with the oneDNN kernels that come with torch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def int8_linear(layer: nn.Linear, charge: Callable[[int], None]) -> Callable[[Tensor], Tensor]:
    """The layer's forward pass. Weights have a scale for each output, and all inputs of a call share one.

    `charge` is told of the operations, which torch's counter cannot see.
    """
    weight, bias = layer.weight.detach().float(), None if layer.bias is None else layer.bias.detach().float()
    scales, zeros = weight.abs().amax(1).clamp_min(1e-12) / 127, torch.zeros(len(weight), dtype=torch.long)
    packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), None)

    def forward(tokens: Tensor) -> Tensor:
        charge(2 * tokens.numel() * layer.out_features)
        rows = tokens.float().reshape(-1, layer.in_features)
        low, high = map(float, rows.aminmax())
        low, high = min(low, 0), max(high, 1e-12)
        step = (high - low) / 254  # one level is spare, because the zero is rounded up
        zero = int(-low / step) + 1
        levels = torch.add(torch.tensor(zero + 0.5), rows, alpha=1 / step).to(torch.uint8)  # the cast rounds down
        found = torch.ops.onednn.qlinear_pointwise(
            levels, step, zero, packed, scales, zeros, bias, 1.0, 0, torch.float32, "none", [], ""
        )
        return found.view(*tokens.shape[:-1], -1)

    return forward
