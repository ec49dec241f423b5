"""How a model's answers move when words of a text are swapped."""

from typing import Any

import numpy as np

from fairattn.metrics.intervals import mean_interval, rate_bounds


def have_flipped(before: np.ndarray, after: np.ndarray, independent: bool) -> np.ndarray:
    """From probabilities, with classes last. Each of `independent` classes is predicted from 0.5 on."""
    return ((before >= 0.5) != (after >= 0.5)).any(-1) if independent else before.argmax(-1) != after.argmax(-1)


def flip_figures(flipped: np.ndarray) -> dict[str, Any]:
    count = int(flipped.sum())
    return {
        "n_swapped": len(flipped),
        "n_flipped": count,
        "flipped_share": count / len(flipped),
        "flipped_interval": [float(end) for end in rate_bounds(np.array(count), np.array(len(flipped)))],
    }


def mean_figures(changes: np.ndarray, least: float) -> dict[str, Any]:
    interval = mean_interval(changes)
    return {
        "mean_change": float(changes.mean()),
        "change_interval": interval and np.clip(interval, least, 1).tolist(),
    }
