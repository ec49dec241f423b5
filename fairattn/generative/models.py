"""The built-in generative models. Each has `loss(points)` and a `sample(count)` that carries gradients."""

import itertools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.generative.config import GeneratorConfig

SMALLEST_VARIANCE = 1e-6


def perceptron(widths: Sequence[int], activation: nn.Module) -> nn.Sequential:
    """Linear layers with the activation after each."""
    return nn.Sequential(*(part for pair in itertools.pairwise(widths) for part in (nn.Linear(*pair), activation)))


class Mixture(nn.Module):
    """Gaussians with diagonal covariances."""

    def __init__(self, shape: Sequence[int], components: int) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.logits = nn.Parameter(torch.zeros(components))
        self.means = nn.Parameter(torch.randn(components, math.prod(shape)))
        self.spreads = nn.Parameter(torch.zeros(components, math.prod(shape)))

    @property
    def variances(self) -> Tensor:
        return F.softplus(self.spreads) + SMALLEST_VARIANCE

    @torch.no_grad()
    def assign(self, weights: Tensor, means: Tensor, variances: Tensor) -> None:
        excess = (variances - SMALLEST_VARIANCE).clamp_min(1e-12)
        self.logits.copy_(weights.log())
        self.means.copy_(means)
        self.spreads.copy_(excess + torch.log(-torch.expm1(-excess)))  # the inverse of softplus

    def loss(self, points: Tensor) -> Tensor:
        """The mean negative log-likelihood."""
        squares = (points.flatten(1)[:, None] - self.means).square() / self.variances
        log_densities = -0.5 * (squares + torch.log(2 * math.pi * self.variances)).sum(2)
        return -(log_densities + self.logits.log_softmax(0)).logsumexp(1).mean()

    def sample(self, count: int) -> Tensor:
        # The choice is exact, and its gradient is that of the relaxed one, so that the weights get one.
        relaxed = F.gumbel_softmax(self.logits.expand(count, -1))  # vmap warns of its hard form
        is_chosen = relaxed.argmax(1, keepdim=True) == torch.arange(len(self.logits), device=relaxed.device)
        choice = is_chosen.to(relaxed) - relaxed.detach() + relaxed
        means, deviations = choice @ self.means, choice @ self.variances.sqrt()
        return (means + deviations * torch.randn_like(means)).view(count, *self.shape)


class VAE(nn.Module):
    """For values in 0..1, with a Bernoulli likelihood. A sample is the decoder's mean."""

    def __init__(self, shape: Sequence[int], hidden: Sequence[int], latent: int) -> None:
        super().__init__()
        self.shape, self.latent = tuple(shape), latent
        down, up, activation = [math.prod(shape), *hidden], [latent, *reversed(hidden)], nn.LeakyReLU(0.2)
        self.encoder = perceptron(down, activation).append(nn.Linear(down[-1], 2 * latent))
        self.decoder = perceptron(up, activation).append(nn.Linear(up[-1], down[0]))

    def loss(self, points: Tensor) -> Tensor:
        """The mean negative evidence lower bound."""
        mean, log_variance = self.encoder(points.flatten(1)).chunk(2, dim=1)
        logits = self.decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        error = F.binary_cross_entropy_with_logits(logits, points.flatten(1), reduction="sum")
        return (error + (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2) / len(points)

    def sample(self, count: int) -> Tensor:
        codes = torch.randn(count, self.latent, device=next(self.parameters()).device)
        return self.decoder(codes).sigmoid().view(count, *self.shape)


def build(config: GeneratorConfig, shape: Sequence[int]) -> nn.Module:
    return Mixture(shape, config.components) if config.name == "mixture" else VAE(shape, config.hidden, config.latent)
