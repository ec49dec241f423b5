"""Fading a change in, so that a model starts as the one that it was."""

from typing import Any

import torch
from torch import Tensor, nn

from fairattn.attention.normalization import is_recomputing


class Fade(nn.Module):
    """Counts training passes. Without `length` it holds no state, and the change is whole from the start."""

    steps: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length
        if length:
            self.register_buffer("steps", torch.zeros((), dtype=torch.long))

    def count_pass(self) -> None:
        if self.length and self.training and not is_recomputing():
            self.steps += 1

    def fill_in(self, state: dict[str, Any], prefix: str) -> None:
        """For the state of a debiased layer. If it has no count, it was trained with the whole change."""
        if self.length:
            state.setdefault(f"{prefix}steps", torch.tensor(self.length))

    def scaled(self, change: Tensor) -> Tensor:
        return change * (self.steps / self.length).clamp_max(1).to(change.dtype) if self.length else change

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        return before + self.scaled(after - before) if self.length else after
