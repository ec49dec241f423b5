"""Gaussians fitted to features: the Frechet distance, and the barycenter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairattn.errors import warn
from fairattn.generative.scoring.features import float_blocks

RIDGE = 1e-6  # of the mean variance, for covariances that cannot be inverted
MOST_ROUNDS = 200


def matrix_power(matrix: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0) ** power) @ vectors.T


@dataclass(frozen=True)
class Moments:
    count: int
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, unbiased: bool = True) -> "Moments":
        mean = np.sum([block.sum(0) for block in float_blocks(features)], axis=0) / len(features)
        scatter = np.zeros((len(mean), len(mean)))
        for block in float_blocks(features):
            block -= mean
            scatter += block.T @ block
        return cls(len(features), mean, scatter / (len(features) - unbiased))

    @cached_property
    def root(self) -> np.ndarray:
        return matrix_power(self.covariance, 0.5)

    def distance_to(self, other: "Moments") -> float:
        """FID. This side's root is kept, so call it on the one that meets many others."""
        overlap = np.sqrt(np.linalg.eigvalsh(self.root @ other.covariance @ self.root).clip(0)).sum()
        spread = np.trace(self.covariance) + np.trace(other.covariance) - 2 * overlap
        return float(np.square(self.mean - other.mean).sum() + max(spread, 0))


def barycenter(covariances: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """The covariance whose weighted mean Frechet distance to these is least, by fixed-point iteration."""
    current = np.sum([weight * matrix for weight, matrix in zip(weights, covariances, strict=True)], axis=0)
    ridge, tolerance = RIDGE * np.trace(current) / len(current), 1e-9
    if not ridge:
        return current
    if any(np.linalg.eigvalsh(matrix)[0] < ridge for matrix in covariances):
        covariances = [matrix + ridge * np.eye(len(current)) for matrix in covariances]
        current, tolerance = current + ridge * np.eye(len(current)), 1e-5
    for _ in range(MOST_ROUNDS):
        root = matrix_power(current, 0.5)
        pull = sum(w * matrix_power(root @ matrix @ root, 0.5) for w, matrix in zip(weights, covariances, strict=True))
        half = np.linalg.solve(root, pull)
        previous, current = current, half @ half.T
        if np.linalg.norm(current - previous) <= tolerance * np.linalg.norm(current):
            return current
    warn(f"The barycenter has not settled after {MOST_ROUNDS} rounds. Give each client more samples than features.")
    return current
