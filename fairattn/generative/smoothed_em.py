"""EM for a mixture with a simple prior, which scikit-learn has only in a variational form."""

import numpy as np
from scipy.special import logsumexp

TOLERANCE, MOST_STEPS = 1e-6, 1000


def smoothed_em(
    points: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray, prior: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The most probable weights, means and variances from this start, for standardised points.

    Each component's weight and variance count `prior` more rows, whose variance is 1.
    """
    before = -np.inf
    for _ in range(MOST_STEPS):
        squares = np.stack([(points - mean) ** 2 @ (1 / own) for mean, own in zip(means, variances, strict=True)], 1)
        logs = np.log(weights) - (squares + np.log(variances).sum(1)) / 2
        totals = logsumexp(logs, axis=1, keepdims=True)
        if abs(totals.mean() - before) < TOLERANCE:
            break
        before, shares = totals.mean(), np.exp(logs - totals)
        counts = shares.sum(0)[:, None] + 1e-12
        weights, means = (counts + prior).ravel() / (counts + prior).sum(), shares.T @ points / counts
        variances = (shares.T @ points**2 - counts * means**2 + prior) / (counts + prior)
    return weights, means, variances
