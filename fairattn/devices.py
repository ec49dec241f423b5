"""Which device works, and what differs between devices."""

from collections.abc import Callable, Mapping
from functools import cache

import torch
from accelerate.utils import parse_flag_from_env
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor

from fairattn.errors import FairattnError, warn

Tensors = dict[str, Tensor]


def default_device() -> torch.device:
    """The one that accelerate would train on."""
    found = None if parse_flag_from_env("ACCELERATE_USE_CPU") else torch.accelerator.current_accelerator(True)
    return found or torch.device("cpu")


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


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or should_reduce_batch_size(error)


def no_room_for_a_row() -> FairattnError:
    return FairattnError(
        "Even one row does not fit in memory. Use a smaller model, picture or text, or set ACCELERATE_USE_CPU=true."
    )


class Halving:
    """Runs a function of rows on as many at once as the device holds, and remembers how many that is."""

    def __init__(self) -> None:
        self._most_rows: int | None = None

    @property
    def has_halved(self) -> bool:
        return self._most_rows is not None

    def __call__(self, function: Callable[[Tensors], Tensor], inputs: Tensors) -> Tensor:
        count = len(next(iter(inputs.values())))
        while True:
            size = min(count, self._most_rows or count)
            try:
                if size == count:
                    return function(inputs)
                parts = zip(*(tensor.split(size) for tensor in inputs.values()), strict=True)
                return torch.cat([function(dict(zip(inputs, part, strict=True))) for part in parts])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise no_room_for_a_row() from error
            self._most_rows = (size + 1) // 2
            warn(f"{size} rows at once do not fit in memory, so {self._most_rows} are run at a time.")
