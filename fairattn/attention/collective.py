"""Sums and gathers over processes that carry gradients. With one process they do nothing."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def process_count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


class _Sum(torch.autograd.Function):
    # torch's own differentiable all_reduce is deprecated, and its successor is private.
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(ctx, gradient)


def sum_over_processes(values: Tensor) -> Tensor:
    return values if process_count() == 1 else _Sum.apply(values)


def gather_rows(rows: Tensor) -> Tensor:
    """Every process's rows in rank order. The processes may hold different numbers of them.

    The gradient is summed over processes, so a loss that each computes on all rows is right once DDP averages.
    """
    if process_count() == 1:
        return rows
    rank = dist.get_rank()
    counts = torch.zeros(process_count(), dtype=torch.long, device=rows.device)
    counts[rank] = len(rows)
    sizes = sum_over_processes(counts).tolist()
    before, after = (rows.new_zeros(sum(part), *rows.shape[1:]) for part in (sizes[:rank], sizes[rank + 1 :]))
    return sum_over_processes(torch.cat([before, rows, after]))
