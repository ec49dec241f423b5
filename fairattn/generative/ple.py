"""Penalised autophagy estimation (Mayer et al. 2024): weights from a hypernetwork that should refit to themselves."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from fairattn.attention.collective import sum_over_processes
from fairattn.errors import FairattnError
from fairattn.generative.config import Penalized
from fairattn.generative.models import perceptron
from fairattn.settings import checked

HEAD_SCALE = 0.01

Weights = dict[str, Tensor]


def check_generative(model: Any) -> None:
    has_methods = all(callable(getattr(model, name, None)) for name in ("loss", "sample"))
    if not (isinstance(model, nn.Module) and has_methods and any(w.requires_grad for w in model.parameters())):
        raise FairattnError(
            f"A {type(model).__name__} is no generative model to train. Pass a torch module with trainable weights, "
            "loss(points) and sample(count)."
        )


class Hypernetwork(nn.Module):
    """From a set of points, of any size and order, to a tensor for each of `start`. It begins close to `start`."""

    def __init__(self, start: Mapping[str, Tensor], point_size: int, widths: Sequence[int], outer: bool) -> None:
        super().__init__()
        self.shapes = {name: weight.shape for name, weight in start.items()}
        self.inner = perceptron([point_size, *widths], nn.ReLU())
        self.outer = perceptron([widths[-1]] * (4 if outer else 1), nn.ReLU())
        self.heads = nn.ModuleList()
        for weight in start.values():
            head = nn.Linear(widths[-1], weight.numel())
            with torch.no_grad():
                head.weight.mul_(HEAD_SCALE)
                head.bias.copy_(weight.flatten())
            self.heads.append(head)

    def forward(self, blocks: Iterable[Tensor], *, across_processes: bool = False) -> Weights:
        sums = [
            torch.cat([self.inner(block.flatten(1)).float().sum(0), block.new_full((1,), len(block)).float()])
            for block in blocks
        ]
        total = torch.stack(sums).sum(0)
        total = sum_over_processes(total) if across_processes else total
        code = self.outer(total[:-1] / total[-1])
        pairs = zip(self.shapes.items(), self.heads, strict=True)
        return {name: head(code).float().view(shape) for (name, shape), head in pairs}


class _Methods(nn.Module):
    """functional_call runs only `forward`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, method: str, argument: Any) -> Tensor:
        return getattr(self.model, method)(argument)


class PLE(nn.Module):
    """Calling it on a batch gives the model's loss plus the penalty. Only the hypernetwork's weights train.

    Parameters
    ----------
    model : torch.nn.Module
        It needs `loss(points)`, a mean over the batch, and a `sample(count)` that carries gradients. Its trainable
        weights are frozen and generated instead, until `settle` fills them.
    point_size : int
        The number of values in one row.
    penalty : float
        The weight of the squared change of the model's weights when it is refitted to its own samples.
    widths : sequence of int
        The hypernetwork's layers before it averages over the batch.
    outer : bool
        Whether three more layers follow the average.
    draws : 1 or 2
        One sample penalises variance as well as bias. Two leave only the squared bias.
    reduction : "mean" or "sum"
        Over the model's weights.

    Examples
    --------
    >>> import torch
    >>> from fairattn.generative import PLE
    >>> class Shifted(torch.nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.mean = torch.nn.Parameter(torch.zeros(2))
    ...
    ...     def loss(self, points):
    ...         return (points - self.mean).square().mean()
    ...
    ...     def sample(self, count):
    ...         return self.mean + torch.randn(count, 2)
    >>> ple, points = PLE(Shifted(), point_size=2), torch.randn(50, 2)
    >>> ple(points).backward()  # then a step on ple.parameters()
    >>> ple.settle(points).sample(3).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        model: nn.Module,
        point_size: int,
        *,
        penalty: float = 0.1,
        widths: Sequence[int] = (32, 32, 16),
        outer: bool = False,
        draws: int = 1,
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        check_generative(model)
        settings = {"penalty": penalty, "widths": widths, "outer": outer, "draws": draws, "reduction": reduction}
        self.config = checked(Penalized, settings, "")
        start = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.hypernetwork = Hypernetwork(start, point_size, widths, outer).to(next(iter(start.values())).device)
        self._point_size, self._methods = point_size, _Methods(model.requires_grad_(False))

    def forward(self, points: Tensor) -> Tensor:
        base, drift = self.terms(points)
        return base + self.config.penalty * drift

    def terms(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The model's loss, and the squared change of its weights when refitted to its own samples."""
        if points.ndim < 2 or not len(points) or points[0].numel() != self._point_size:
            raise FairattnError(
                f"PLE was made for rows of {self._point_size} values and got the shape {tuple(points.shape)}. "
                "Correct point_size or the batch."
            )
        weights = self.hypernetwork([points], across_processes=self.training)
        base = self._run(weights, "loss", points)
        if not self.config.penalty:
            return base, base.new_zeros(())
        changes = [self._change(weights, points) for _ in range(self.config.draws)]
        squares = changes[0] * changes[-1]  # two independent draws leave only the squared bias
        return base, squares.mean() if self.config.reduction == "mean" else squares.sum()

    def _change(self, weights: Weights, points: Tensor) -> Tensor:
        samples = self._run(weights, "sample", len(points))
        if samples.shape != points.shape or (torch.is_grad_enabled() and not samples.requires_grad):
            raise FairattnError(
                f"The model's sample({len(points)}) must have the shape {tuple(points.shape)} and carry gradients. "
                "Draw noise and transform it by the weights, as rsample does."
            )
        refitted = self.hypernetwork([samples], across_processes=self.training)
        return torch.cat([(refitted[name] - weight).flatten() for name, weight in weights.items()])

    def _run(self, weights: Weights, method: str, argument: Any) -> Tensor:
        named = {f"model.{name}": weight for name, weight in weights.items()}
        return functional_call(self._methods, named, (method, argument))

    @torch.no_grad()
    def settle(self, points: Tensor | Iterable[Tensor]) -> nn.Module:
        """Give the model the weights for all these points, which may come in blocks. It then works on its own."""
        model = self._methods.model
        for name, weight in self.hypernetwork([points] if isinstance(points, Tensor) else points).items():
            model.get_parameter(name).copy_(weight)
        return model
