"""Mean kernel values within and between sets of features, in blocks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairattn.errors import FairattnError, suggestion
from fairattn.generative.scoring.features import BLOCK, float_blocks

KERNELS = ("polynomial", "gaussian")


@dataclass(frozen=True)
class Kernel:
    """The default bandwidth depends on no data, so that clients who never meet use the same kernel."""

    name: str = "polynomial"
    bandwidth: float | None = None
    unbiased: bool = True  # a point is not paired with itself

    def __post_init__(self) -> None:
        if self.name not in KERNELS:
            raise FairattnError(f"There is no kernel {self.name!r}. {suggestion(str(self.name), KERNELS)}")
        if self.bandwidth is not None and (self.name != "gaussian" or not 1e-100 < self.bandwidth < 1e100):
            raise FairattnError("A bandwidth is a positive number, for the gaussian kernel only. Correct or omit it.")

    def values(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        width = left.shape[1]
        if self.name == "polynomial":
            base = left @ right.T / width + 1
            return base * base * base
        left, right = left - left[0], right - left[0]  # far from 0, the squares below would cancel badly
        squares = np.square(left).sum(1)[:, None] + np.square(right).sum(1) - 2 * left @ right.T
        return np.exp(squares.clip(0) / (-2 * (width if self.bandwidth is None else self.bandwidth**2)))

    def between(self, left: np.ndarray, right: np.ndarray) -> float:
        total = sum(self.values(a, b).sum() for a in float_blocks(left) for b in float_blocks(right))
        return float(total / (len(left) * len(right)))

    def within(self, features: np.ndarray) -> float:
        total = 0.0
        for number, block in enumerate(float_blocks(features), start=1):
            inside = self.values(block, block)
            total += inside.sum() - self.unbiased * inside.trace()
            total += 2 * sum(self.values(block, later).sum() for later in float_blocks(features, number * BLOCK))
        return float(total / (len(features) * (len(features) - self.unbiased)))

    def within_pool(self, clients: Sequence[np.ndarray], weights: Sequence[float], within: Sequence[float]) -> float:
        """`within` of all rows together, given each client's own."""
        shares = [weight**2 * (1 - self.unbiased / len(rows)) for weight, rows in zip(weights, clients, strict=True)]
        total, share = float(np.dot(shares, within)), sum(shares)
        for (left, first), (right, second) in itertools.combinations(zip(clients, weights, strict=True), 2):
            total, share = total + 2 * first * second * self.between(left, right), share + 2 * first * second
        return total / share
