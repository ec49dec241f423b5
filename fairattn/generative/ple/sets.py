"""Many sets from one batch, so that a hypernetwork must read its input, and the bias of refitting to them."""

import torch
from torch import Tensor

MOST_TILT = 1.0  # in standard deviations


def resampled(points: Tensor, count: int, held_out: float) -> tuple[Tensor, Tensor]:
    """`count` sets of the batch's size to show, and as many to score: the same, or from a `held_out` share of the rows.

    Each leans towards the rows that resemble a random one, since plain resamples of a large batch are all alike.
    """
    rows, device = points.flatten(1) - points.flatten(1).mean(0), points.device
    likeness = rows[torch.randint(len(rows), (count,), device=device)] @ rows.T
    likeness = likeness / (likeness.square().mean(1, keepdim=True) + 1e-12).sqrt()
    chances = (MOST_TILT * torch.rand(count, 1, device=device) * likeness.clamp(-3, 3)).exp().float()

    def drawn(weights: Tensor) -> Tensor:
        return points[torch.multinomial(weights, len(rows), replacement=True)]

    if not held_out or len(rows) < 2:
        return (shown := drawn(chances)), shown
    hidden = min(max(round(held_out * len(rows)), 1), len(rows) - 1)
    is_hidden = torch.rand(count, len(rows), device=device).argsort(1) < hidden
    return drawn(chances * ~is_hidden), drawn(chances * is_hidden)


def squared_bias(changes: Tensor) -> Tensor:
    """For each weight, from changes of shape (draws, sets, weights). One draw cannot tell it from the variance."""
    draws, squares = len(changes), changes.square().sum(0)
    return (squares if draws == 1 else (changes.sum(0).square() - squares) / (draws * (draws - 1))).mean(0)


def bias_share(changes: Tensor) -> Tensor:
    """How much of a weight's squared change is bias, on average over the weights. It has no units.

    The whole change is held fixed, or more noise would lower the share.
    """
    return (squared_bias(changes) / (changes.detach().square().mean((0, 1)) + 1e-12)).mean()
