"""A probe's figures, with their 95% intervals."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from fairattn.metrics.intervals import Interval, mean_interval

ALL = "all"


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    interval: Interval | None
    n: int  # of the units that the interval takes as independent
    unit: str
    unbiased: float  # the value of a model without this bias
    is_fraction: bool = True


def cluster_means(values: np.ndarray, clusters: Sequence[Hashable]) -> np.ndarray:
    code_of = {cluster: code for code, cluster in enumerate(dict.fromkeys(clusters))}
    codes = [code_of[cluster] for cluster in clusters]
    return np.bincount(codes, values) / np.bincount(codes)


def bounded_interval(values: np.ndarray, lowest: float, highest: float, simultaneous: int = 1) -> Interval | None:
    """Student's, within the figure's range. Where all values are equal it has nothing to go by, and there is none."""
    interval = mean_interval(values, simultaneous) if np.ptp(values) else None
    return interval and (max(lowest, interval[0]), min(highest, interval[1]))
