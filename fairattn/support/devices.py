"""Which device works, and what differs between devices."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import TypeVar

import torch
from accelerate.utils import parse_flag_from_env
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor

from fairattn.errors import FairattnError, warn

Tensors = dict[str, Tensor]
T = TypeVar("T")


def default_device() -> torch.device:
    """The one that accelerate would train on."""
    device = None if parse_flag_from_env("ACCELERATE_USE_CPU") else torch.accelerator.current_accelerator(True)
    return device or torch.device("cpu")


@cache
def widest_float(device: torch.device) -> torch.dtype:
    """Apple's GPUs have no float64."""
    try:
        return torch.empty(0, dtype=torch.float64, device=device).dtype
    except TypeError:
        return torch.float32


def pinned(inputs: Mapping[str, Tensor], device: torch.device) -> Tensors:
    """In memory that CUDA can copy from while the host goes on."""
    return {name: tensor.pin_memory() if device.type == "cuda" else tensor for name, tensor in inputs.items()}


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    # Only CUDA keeps the source alive until a copy that nobody waits for is done.
    return tensor.to(device, non_blocking=device.type == "cuda")


class Halving:
    """Works on as many rows at once as the device holds, and remembers how many that is."""

    def __init__(self, tell: Callable[[int], None] | None = None) -> None:
        """`tell` is given each number of rows that did not fit."""
        self.most_rows: int | None = None
        self._tell = tell or self._warn

    def _warn(self, size: int) -> None:
        warn(f"{size} rows at once do not fit in memory, so {self.most_rows} are run at a time.")

    def attempt(self, work: Callable[[int], T], count: int) -> T:
        """`work` is given the most rows, of `count`, to take at once."""
        while True:
            size = min(count, self.most_rows or count)
            try:
                return work(size)
            except RuntimeError as error:
                if not (isinstance(error, torch.OutOfMemoryError) or should_reduce_batch_size(error)):
                    raise
            if size == 1:
                raise FairattnError(
                    "Even one row does not fit in memory. Use a smaller model, picture or text, or set "
                    "ACCELERATE_USE_CPU=true."
                )
            self.most_rows = (size + 1) // 2
            self._tell(size)

    def __call__(self, function: Callable[[Tensors], Tensor], inputs: Tensors) -> Tensor:
        def in_parts(size: int) -> Tensor:
            parts = zip(*(tensor.split(size) for tensor in inputs.values()), strict=True)
            outputs = [function(dict(zip(inputs, part, strict=True))) for part in parts]
            return torch.cat(outputs) if outputs[1:] else outputs[0]

        return self.attempt(in_parts, len(next(iter(inputs.values()))))
