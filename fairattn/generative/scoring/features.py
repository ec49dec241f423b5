"""Arrays of features: checking them, drawing some, and reading them in float64 blocks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairattn.errors import FairattnError, explained

BLOCK = 2048
MOST_FEATURES = 16_384  # a covariance of this width takes 2 GB
_LARGEST = 1e38  # the polynomial kernel of anything larger overflows


def some_rows(count: int, most: int = 10_000) -> np.ndarray:
    """The same ones in every run."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def float_blocks(features: np.ndarray, start: int = 0) -> Iterator[np.ndarray]:
    return (np.array(features[row : row + BLOCK], dtype=np.float64) for row in range(start, len(features), BLOCK))


def checked_features(values: Any, name: str, width: int | None = None, fewest: int = 2) -> np.ndarray:
    """`values` as a (samples, features) array, without a copy where it is one already."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.element_size() < 4 else values  # numpy has no bfloat16
    with explained(f"{name} is no array", "Pass rows of equal length", ValueError):
        features = np.asarray(values)
    if features.ndim != 2 or features.dtype.kind not in "fiub" or not 0 < features.shape[1] <= MOST_FEATURES:
        raise FairattnError(
            f"{name} has shape {features.shape} and type {features.dtype}. Pass numbers, with a row for each sample "
            f"and 1 to {MOST_FEATURES:,} columns."
        )
    if width is not None and features.shape[1] != width:
        raise FairattnError(
            f"{name} has {features.shape[1]:,} features and the others have {width:,}. Use one encoder for all."
        )
    if len(features) < fewest:
        raise FairattnError(f"{name} has too few samples: {len(features)}. Give it at least {fewest}.")
    for number, block in enumerate(float_blocks(features)):
        if len(bad := np.flatnonzero(~(np.abs(block) < _LARGEST).all(1))):
            raise FairattnError(
                f"{name} has NaN or infinity in row {number * BLOCK + bad[0]:,}. Remove such rows, or mend the encoder."
            )
    return features
