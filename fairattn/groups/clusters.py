"""Clusters that run through all classes, such as men and women among the blond and among the others.

The model: a row of class y in cluster z is Gaussian about mean_y + centre_z, with one covariance. Each class has its
own share of each cluster. It is fitted by expectation maximisation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import entr, expit, logit, softmax

from fairattn.groups.guess import Guess
from fairattn.groups.linear import Linear
from fairattn.groups.operations import charge_product

STEPS = 30


@dataclass(frozen=True, eq=False)
class Clusters:
    guess: Guess  # of each row's cluster
    shares: np.ndarray  # by class: of the second of two clusters, or of each of several
    separation: float  # of two means, in standard deviations; of several, the median over pairs
    gain: float  # in log-likelihood for each row, over no clusters


class ClusterSearch:
    def __init__(self, inputs: np.ndarray, labels: np.ndarray, class_count: int) -> None:
        self._labels, self._sizes = labels, np.maximum(np.bincount(labels, minlength=class_count), 1)
        self._means = np.zeros((class_count, inputs.shape[1]))
        np.add.at(self._means, labels, inputs / self._sizes[labels, None])
        centred = inputs - self._means[labels]
        variances, axes = np.linalg.eigh(centred.T @ centred / len(labels))
        self._whiten = axes / np.sqrt(np.maximum(variances, 1e-6 * variances.max() + 1e-12))
        self._white = centred @ self._whiten

    def starting_from(self, is_second: np.ndarray) -> Clusters:
        labels, white, chances = self._labels, self._white, is_second.astype(float)
        for _ in range(STEPS):
            shares = (np.bincount(labels, chances, len(self._sizes)) / self._sizes).clip(1e-3, 1 - 1e-3)
            variance = (shares * (1 - shares))[labels].mean()
            step = chances @ white / len(labels) / variance
            # The classes' covariance is the identity, so the clusters' own is it less the step's: a change of rank one.
            left = max(1 - variance * step @ step, 1e-4)
            direction = step / left
            offsets = (shares - 0.5) * (step @ direction) + logit(shares)
            chances = expit(white @ direction + offsets[labels])
        charge_product(*white.shape, 2, STEPS)
        unexplained = (entr(chances) + entr(1 - chances) - (entr(shares) + entr(1 - shares))[labels]).mean()
        separation, direction = float(np.sqrt(step @ direction)), self._whiten @ direction
        offsets = offsets - self._means @ direction
        guess = Guess(Linear(np.stack([-direction, direction]) / 2, np.zeros(2)), np.c_[-offsets, offsets] / 2)
        return Clusters(guess, shares, separation, float(unexplained - np.log(left) / 2))

    def several_from(self, chances: np.ndarray) -> Clusters:
        """The same for any number of clusters, from each row's chance of each."""
        labels, white = self._labels, self._white
        members = np.eye(len(self._sizes))[labels]
        for _ in range(STEPS):
            shares = (members.T @ chances + 0.1) / (self._sizes[:, None] + 0.1 * chances.shape[1])
            variance = np.diag(self._sizes @ shares) - shares.T * self._sizes @ shares
            moments = chances.T @ white
            centres = np.linalg.lstsq(variance, moments, rcond=1e-8)[0]
            left, axes = np.linalg.eigh(np.eye(white.shape[1]) - centres.T @ moments / len(labels))
            scaled = centres @ axes / np.sqrt(left := left.clip(1e-4))
            directions = scaled / np.sqrt(left) @ axes.T
            offsets = shares @ scaled @ scaled.T - np.square(scaled).sum(1) / 2 + np.log(shares)
            chances = softmax(white @ directions.T + offsets[labels], 1)
        charge_product(*white.shape, 2 * chances.shape[1], STEPS)
        gain = (entr(chances) - entr(shares)[labels]).sum(1).mean() - np.log(left).sum() / 2
        weight = directions @ self._whiten.T
        guess = Guess(Linear(weight, np.zeros(len(weight))), offsets - self._means @ weight.T)
        return Clusters(guess, shares, float(np.median(pdist(scaled))), float(gain))
