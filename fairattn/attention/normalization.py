"""Standardising queries or keys with batch statistics in training and running ones in evaluation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.attention.collective import process_count, sum_over_processes
from fairattn.errors import FairattnError, warn

EPSILON = 1e-5
MOMENTUM = 0.1
FEWEST_SAMPLES = 4
SMALL_BATCHES_BEFORE_WARNING = 5

Grid = tuple[int, int]


@dataclass(frozen=True)
class TokenLayout:
    """The order of tokens: class token, other prefix tokens such as registers, then patches or words."""

    grid: Grid | None = None  # None for text
    class_token: bool = True
    registers: int = 0
    class_token_last: bool = False  # a decoder's is its last real token, which is moved to the front while it is used

    @property
    def prefix(self) -> int:
        return self.class_token + self.registers


def is_recomputing() -> bool:
    """Whether gradient checkpointing is running this forward pass again, inside backward."""
    return not torch.compiler.is_compiling() and torch._C._current_graph_task_id() != -1


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


class TokenNorm(nn.Module):
    """Standardises (batch, tokens, channels).

    Images have one statistic for each position, unless `shared`. Then, as always for text, each prefix token has its
    own, and all other real tokens have one together.
    """

    mean: Tensor
    var: Tensor
    grid: Tensor

    def __init__(self, channels: int, layout: TokenLayout, *, shared: bool = False) -> None:
        super().__init__()
        # Registers are far larger than patches, and would swamp a statistic that they shared with them.
        self.own_slots = layout.prefix if layout.grid else int(layout.class_token)
        self.layout = layout = replace(layout, grid=None) if shared else layout
        self.input_grid = self._stored_grid = layout.grid
        slots = self.own_slots + (layout.grid[0] * layout.grid[1] if layout.grid else 1)
        self.register_buffer("mean", torch.zeros(slots, channels))
        self.register_buffer("var", torch.ones(slots, channels))
        self.register_buffer("grid", torch.tensor(layout.grid or (0, 0)))
        self.momentum = MOMENTUM
        self._small_batches = 0
        self._before_update: tuple[Tensor, Tensor] | None = None

    def forward(self, tokens: Tensor, real: Tensor | None = None, *, class_token_only: bool = False) -> Tensor:
        values = at_least_float32(tokens)
        mean, var = self.running_statistics()
        if self.training and self.input_grid != self._stored_grid:
            self.mean, self.var = mean, var
            self._set_grid(self.input_grid)
        if class_token_only:
            mean, var = mean[:1], var[:1]
        pooled = self.layout.grid is None and not class_token_only
        if not pooled and tokens.shape[1] != len(mean):
            raise FairattnError(
                f"Debiased attention got {tokens.shape[1]} tokens and keeps statistics for {len(mean)} positions. "
                "Pass every patch of the image, and the `grid` if its size is new."
            )
        if not self.training:
            scale = (var + EPSILON).rsqrt()
            shift = -mean * scale
            normalized = torch.addcmul(self._spread(shift, values, pooled), values, self._spread(scale, values, pooled))
        elif not pooled and len(values) >= FEWEST_SAMPLES and process_count() == 1:
            normalized = self._train_fused(values, mean, var)
        else:
            normalized = self._train_general(values, real, mean, var, pooled)
        return normalized.to(tokens.dtype)

    def running_statistics(self) -> tuple[Tensor, Tensor]:
        """Mean and variance for the size of the latest input."""
        if self.input_grid == self._stored_grid:
            return self.mean, self.var
        # Bicubic interpolation overshoots, which must not make a variance negative.
        return self._resample(self.mean), torch.maximum(self._resample(self.var), self.var.amin(0))

    def _train_fused(self, values: Tensor, mean: Tensor, var: Tensor) -> Tensor:
        flat, batch_mean, inverse_std = torch.native_batch_norm(
            values.flatten(1), None, None, None, None, True, 0.0, EPSILON
        )
        if not is_recomputing():
            self._small_batches = 0
            with torch.no_grad():
                mean.lerp_(batch_mean.view_as(mean), self.momentum)
                var.lerp_((inverse_std.pow(-2) - EPSILON).clamp_min(0).view_as(var), self.momentum)
        return flat.view_as(values)

    def _train_general(self, values: Tensor, real: Tensor | None, mean: Tensor, var: Tensor, pooled: bool) -> Tensor:
        recomputing = is_recomputing()
        if not recomputing or self._before_update is None:
            self._before_update = (mean.clone(), var.clone())
        old_mean, old_var = self._before_update
        weight = real[..., None].to(values.dtype) if pooled and real is not None else None
        count = self._total(values.new_ones(*values.shape[:2], 1), weight, pooled)
        enough, divisor = count >= FEWEST_SAMPLES, count.clamp_min(1)
        batch_mean = self._total(values, weight, pooled) / divisor
        # A few samples have almost no spread about their own mean, so theirs is taken about the running mean.
        centered = values - self._spread(torch.where(enough, batch_mean, old_mean), values, pooled)
        batch_var = self._total(centered.square(), weight, pooled) / divisor
        if not recomputing:
            self._count_small_batch(len(values) * process_count())
            with torch.no_grad():
                rate = self.momentum * (count > 0).to(mean.dtype)
                mean.lerp_(batch_mean, rate)
                var.lerp_(batch_var, rate)
        return centered * self._spread((torch.where(enough, batch_var, old_var) + EPSILON).rsqrt(), values, pooled)

    def _total(self, values: Tensor, weight: Tensor | None, pooled: bool) -> Tensor:
        total = (values if weight is None else values * weight).sum(0)
        return sum_over_processes(self.pool(total) if pooled else total)

    def pool(self, sums: Tensor) -> Tensor:
        """From (..., positions, channels) to the slots of shared statistics."""
        return torch.cat([sums[..., : self.own_slots, :], sums[..., self.own_slots :, :].sum(-2, keepdim=True)], -2)

    def _spread(self, statistic: Tensor, values: Tensor, pooled: bool) -> Tensor:
        if not (pooled and self.own_slots):
            return statistic
        position, spread = torch.arange(values.shape[1], device=values.device)[:, None], statistic[-1]
        for slot in range(self.own_slots):  # indexing would add up its gradient in no fixed order on a GPU
            spread = torch.where(position == slot, statistic[slot], spread)
        return spread

    def _count_small_batch(self, size: int) -> None:
        self._small_batches = self._small_batches + 1 if size < FEWEST_SAMPLES else 0
        if self._small_batches == SMALL_BATCHES_BEFORE_WARNING:
            warn(
                f"Batches keep having fewer than {FEWEST_SAMPLES} examples, so debiased attention normalises with its "
                "running statistics and no gradient flows through them. Use a larger batch."
            )

    def _resample(self, statistic: Tensor) -> Tensor:
        assert self._stored_grid is not None
        prefix = self.layout.prefix
        image = statistic[prefix:].T.reshape(1, -1, *self._stored_grid)
        resized = F.interpolate(image, size=self.input_grid, mode="bicubic", align_corners=False)
        return torch.cat([statistic[:prefix], resized[0].flatten(1).T])

    def _set_grid(self, grid: Grid | None) -> None:
        self._stored_grid = grid
        self.grid.copy_(torch.tensor(grid))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        mean, var = self.mean, self.var
        super()._apply(fn, recurse)
        if self.mean.dtype in (torch.float16, torch.bfloat16):  # model.half() must not round the statistics
            self.mean, self.var = mean.to(self.mean.device), var.to(self.var.device)
        return self

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        state, prefix = args[:2]
        # The stored statistics have the image size of their training, which a fresh model does not know.
        if self.layout.grid and all(prefix + name in state for name in ("mean", "var", "grid")):
            rows, columns = state[prefix + "grid"].tolist()
            shape = (self.layout.prefix + rows * columns, self.mean.shape[1])
            if state[prefix + "mean"].shape == shape:
                self.mean, self.var = self.mean.new_empty(shape), self.var.new_empty(shape)
                self._set_grid((rows, columns))
        super()._load_from_state_dict(*args, **kwargs)
