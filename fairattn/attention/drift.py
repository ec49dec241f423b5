"""How far the running query and key statistics are from those of given data, and setting them from such data."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fairattn.attention.debiaser import debiasers
from fairattn.attention.normalization import EPSILON, TokenNorm

LARGE_SHIFT = 0.5  # in standard deviations


class Moments:
    """Sums of what one TokenNorm is given, in its own slots."""

    def __init__(self, norm: TokenNorm) -> None:
        self.norm = norm
        self._sums: Any = 0

    def add(self, norm: nn.Module, args: tuple[Any, ...]) -> None:
        values, real = args[0].cpu().double(), args[1]
        weight = torch.ones_like(values) if real is None else real.cpu()[..., None].expand_as(values)
        sums = torch.stack([(weight * values**power).sum(0) for power in range(3)])
        self._sums = self._sums + (self.norm.pool(sums) if self.norm.layout.grid is None else sums)

    def result(self) -> tuple[Tensor, Tensor, Tensor]:
        """Count, mean and variance."""
        count, total, squares = self._sums
        return count, total / count, (squares / count - (total / count) ** 2).clamp_min(0)


@dataclass(frozen=True)
class Drift:
    """Each triple is the norm of the running values, of the measured ones, and of their difference."""

    name: str
    means: tuple[float, float, float]
    deviations: tuple[float, float, float]
    shift: float  # root mean square change of a normalised value, beyond what so few rows would show by chance

    @classmethod
    def of(cls, name: str, moments: Moments) -> "Drift":
        old_mean, old_var = (part.cpu().double() for part in moments.norm.running_statistics())
        # Where the head reads only the class token, training computes no other query and leaves their statistics be.
        is_class_token_only = bool(moments.norm.mean[0].any()) and not moments.norm.mean[1:].any()
        slots = slice(1 if is_class_token_only else None)
        count, mean, var, old_mean, old_var = (part[slots] for part in (*moments.result(), old_mean, old_var))
        old, new = (old_var + EPSILON).sqrt(), (var + EPSILON).sqrt()
        change = ((mean - old_mean) ** 2 + (new - old) ** 2) / old**2 - 1.5 / count

        def norms(running: Tensor, measured: Tensor) -> tuple[float, float, float]:
            return float(running.norm()), float(measured.norm()), float((running - measured).norm())

        return cls(name, norms(old_mean, mean), norms(old, new), float(change.mean().clamp_min(0).sqrt()))


def normalizers(model: nn.Module) -> list[dict[str, TokenNorm]]:
    """Each normalising layer's two, by name, from the input up."""
    layers = [(d.query_norm, d.key_norm) for d in debiasers(model) if d.query_norm and d.key_norm]
    prefixes = [f"debiased layer {n + 1}, " if len(layers) > 1 else "" for n in range(len(layers))]
    return [{f"{prefix}queries": q, f"{prefix}keys": k} for prefix, (q, k) in zip(prefixes, layers, strict=True)]


@contextmanager
def measuring(norms: dict[str, TokenNorm]) -> Iterator[dict[str, Moments]]:
    moments = {name: Moments(norm) for name, norm in norms.items()}
    with ExitStack() as stack:
        for name, norm in norms.items():
            stack.enter_context(norm.register_forward_pre_hook(moments[name].add))
        yield moments


def reestimate(model: nn.Module, read_all: Callable[[], object]) -> None:
    """`read_all` runs the model over the data. Layers go one at a time, since each changes what the next is given."""
    for layer in normalizers(model):
        with measuring(layer) as moments:
            read_all()
        for measured in moments.values():
            _, mean, var = measured.result()
            measured.norm.mean.copy_(mean)
            measured.norm.var.copy_(var)
