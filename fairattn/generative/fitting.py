"""Fitting a generator to rows, as a stage of a run: by gradient, through a hypernetwork, or by EM."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor, nn

from fairattn.errors import FairattnError
from fairattn.generative.config import Penalized
from fairattn.generative.generator import Generator
from fairattn.generative.models import SMALLEST_VARIANCE, Mixture
from fairattn.generative.ple.penalty import PLE, next_penalty
from fairattn.training.job import RowsJob
from fairattn.training.loop import Loop
from fairattn.training.session import Session

TOLERANCE, MOST_STEPS = 1e-6, 1000  # of EM

Gaussians = tuple[np.ndarray, np.ndarray, np.ndarray]  # weights, means and variances


class _Objective(nn.Module):
    def __init__(self, trained: nn.Module) -> None:
        super().__init__()
        self.trained: Any = trained

    def forward(self, loaded: tuple[Tensor, float]) -> Tensor:
        points, weight = loaded
        loss = self.trained(points) if isinstance(self.trained, PLE) else self.trained.loss(points)
        if not isinstance(loss, Tensor) or loss.ndim:
            raise FairattnError("The model's loss(points) must return one number as a tensor. Take the mean.")
        return weight * loss


class _Job(RowsJob):
    def __init__(self, session: Session, name: str, trained: nn.Module, generator: Generator, rows: np.ndarray) -> None:
        super().__init__(name, _Objective(trained), trained, np.arange(len(rows)), session.config, session.accelerator)
        self._generator, self._values = generator, rows

    def load(self, rows: np.ndarray, seed: int) -> tuple[tuple[Tensor, float], str]:
        points = self._generator.to_points(self._values[self.own_part(rows)])
        refits = isinstance(self.product, PLE) and next_penalty(self.product) > 0  # more work than a waiting step
        return (points.to(self.accelerator.device), self.own_weight(rows)), f"{len(points)} {refits}"


def fit_by_gradient(
    session: Session, name: str, generator: Generator, rows: np.ndarray, ple: Penalized | None, budget_share: float
) -> PLE | None:
    """It is given no labels. With `ple`, it gives back the `PLE` that was trained."""
    wrapper = None
    if ple is not None:
        wrapper = PLE(generator.model, math.prod(generator.shape), **ple.model_dump(exclude={"generations"}))
    job = _Job(session, name, wrapper or generator.model, generator, rows)
    Loop(session, name, job, session.config, [], budget_share).run_to_last()
    job.objective.cpu()
    if wrapper is not None:
        with session.charging(name), session.meter.flops.counting():
            wrapper.settle(generator.blocks(rows))
    return wrapper


def start_mixture(model: Mixture, points: Tensor, seed: int) -> None:
    """Every method starts from k-means' centres, so that none loses by a worse local optimum alone."""
    if len(points) < (components := len(model.logits)):
        raise FairattnError(f"{len(points)} rows cannot fit {components} components. Lower model.components.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), torch.no_grad():
        centres = KMeans(components, n_init=10, random_state=seed).fit(points.flatten(1).numpy()).cluster_centers_
        model.means.copy_(torch.from_numpy(centres))


def fit_by_em(session: Session, name: str, generator: Generator, rows: np.ndarray, prior: float) -> None:
    model = generator.model
    if not isinstance(model, Mixture):
        raise FairattnError("EM fits only the built-in mixture. Set model.name=mixture, or another method.name.")
    points = generator.to_points(rows).flatten(1).double().numpy()
    start = [part.detach().numpy() for part in (model.logits.double().softmax(0), model.means, model.variances)]
    with session.charging(name):
        fitted = smoothed_em(points, start[0], start[1], start[2], prior) if prior else _plain_em(points, *start)
    model.assign(*map(torch.from_numpy, fitted))


def _plain_em(points: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> Gaussians:
    mixture = GaussianMixture(
        len(weights),
        covariance_type="diag",
        reg_covar=SMALLEST_VARIANCE,
        tol=TOLERANCE,  # scikit-learn's own stops long before the likelihood's maximum
        max_iter=MOST_STEPS,
        weights_init=weights,
        means_init=means,
        precisions_init=1 / variances,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(points)
    return mixture.weights_, mixture.means_, mixture.covariances_


def smoothed_em(
    points: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray, prior: float
) -> Gaussians:
    """The most probable weights, means and variances from this start, for standardised points.

    Each component's weight and variance count `prior` more rows, whose variance is 1. scikit-learn has such a
    prior only in a variational form.
    """
    before = -np.inf
    for _ in range(MOST_STEPS):
        squares = np.stack([(points - mean) ** 2 @ (1 / var) for mean, var in zip(means, variances, strict=True)], 1)
        logs = np.log(weights) - (squares + np.log(variances).sum(1)) / 2
        totals = logsumexp(logs, axis=1, keepdims=True)
        if abs(totals.mean() - before) < TOLERANCE:
            break
        before, shares = totals.mean(), np.exp(logs - totals)
        counts = shares.sum(0)[:, None] + 1e-12
        weights, means = (counts + prior).ravel() / (counts + prior).sum(), shares.T @ points / counts
        variances = (shares.T @ points**2 - counts * means**2 + prior) / (counts + prior)
    return weights, means, variances
