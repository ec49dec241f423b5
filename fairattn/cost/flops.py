"""Counting floating-point operations. One multiply-add is two."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

Shape = Sequence[int]


def _for_every_head(query: Shape, *shared: Shape) -> list[Shape]:
    """Heads may share their keys and values, which torch 2.9's formulas refuse."""
    return [(*query[:2], *shape[2:]) for shape in shared]


def _attention(query: Shape, key: Shape, value: Shape, *args: Any, **kwargs: Any) -> int:
    return sdpa_flop_count(query, *_for_every_head(query, key, value))


def _attention_backward(gradient: Shape, query: Shape, key: Shape, value: Shape, *args: Any, **kwargs: Any) -> int:
    return sdpa_backward_flop_count(gradient, query, *_for_every_head(query, key, value))


def _linear_backward(inputs: Shape, gradient: Shape, weight: Shape, wanted: Sequence[bool], **kwargs: Any) -> int:
    return 2 * math.prod(inputs) * weight[0] * sum(wanted[:2])


# torch's counter takes these for 0 operations: kernels of the CPU, of Apple's GPUs and of other backends.
# It knows CUDA's, but not with shared keys.
_CUDA_KERNELS = ("flash_attention", "efficient_attention", "cudnn_attention")
_MISSED: dict[Any, Callable[..., int]] = {
    torch.ops.aten._scaled_dot_product_attention_math_for_mps: _attention,
    torch.ops.aten.linear_backward: _linear_backward,
}
for _kernel in ("flash_attention_for_cpu", "fused_attention_overrideable", *_CUDA_KERNELS):
    _MISSED[getattr(torch.ops.aten, f"_scaled_dot_product_{_kernel}")] = _attention
    _MISSED[getattr(torch.ops.aten, f"_scaled_dot_product_{_kernel}_backward")] = _attention_backward


def flop_counter() -> FlopCounterMode:
    return FlopCounterMode(display=False, custom_mapping=_MISSED)


class FlopTally:
    """A running total. Counting slows torch down, so work of a shape that was counted before is only looked up."""

    def __init__(self) -> None:
        self.total = 0
        self._is_counting = False

    def add(self, operations: int) -> None:
        self.total += operations

    @contextmanager
    def counting(self, known: dict[str, int] | None = None, shape: str = "") -> Iterator[None]:
        """Add the block's operations. `known` remembers them by `shape`, which must decide how many there are."""
        if self._is_counting:  # the outer count sees this work too
            yield
            return
        known = {} if known is None else known
        self._is_counting = True
        try:
            if shape in known:
                yield
            else:
                with flop_counter() as counter:
                    yield
                known[shape] = counter.get_total_flops()
        finally:
            self._is_counting = False
        self.total += known[shape]


def operations_by_length(count: Callable[[int], int], lengths: Sequence[int]) -> Callable[[int], int] | None:
    """A transformer's operations on one text are a parabola in its length. Three counts fix it, and a fourth checks it.

    `lengths` are four or more, different and in order.
    """
    *known, checked = (lengths[place] for place in (0, len(lengths) // 3, -1, 2 * len(lengths) // 3))
    counts = {length: count(length) for length in known}

    def parabola(length: int) -> int:
        """By Lagrange's formula."""
        weights = [math.prod(Fraction(length - other, at - other) for other in set(known) - {at}) for at in known]
        return int(sum(weight * counts[at] for at, weight in zip(known, weights, strict=True)))

    return parabola if parabola(checked) == count(checked) else None


def forward_counts(model: nn.Module, run: Callable[[nn.Module], Any]) -> dict[str, int]:
    """For `run(model)`: thop's multiply-adds, which papers quote and which omit attention, and all operations."""
    with warnings.catch_warnings(action="ignore"):  # thop's use of distutils and of its own deprecated functions
        import thop

        profiled: Any = nn.Sequential(copy.deepcopy(model).requires_grad_(False)).eval()  # thop leaves counters in it
        profiled.forward = lambda: run(profiled[0])
        with torch.no_grad(), flop_counter() as counter:
            profiled()
        multiply_adds = thop.profile(profiled, inputs=(), verbose=False)[0]
    return {"thop_macs": int(multiply_adds), "flops": counter.get_total_flops()}
