"""The difference between groups in mean attention."""

import numpy as np
from scipy.spatial.distance import pdist

SHUFFLES = 200
TEXT_PARTS = 10


def text_profile(weights: np.ndarray) -> np.ndarray:
    """The class token's weight, then that of each tenth of the text, so that texts of any length compare."""
    ends = np.linspace(0, len(weights) - 1, TEXT_PARTS + 1)
    return np.append(weights[0], np.diff(np.interp(ends, np.arange(len(weights)), np.cumsum(weights))))


def attention_gap(profiles: np.ndarray, groups: np.ndarray) -> dict[str, float] | None:
    """The share of attention that would have to move to make the two furthest groups' means equal.

    Means of few rows always differ, so `by_chance` is the gap that shuffled groups exceed one time in twenty.
    """
    profiles, groups = profiles[groups >= 0], groups[groups >= 0]
    members = np.unique(groups)[:, None] == groups
    if len(members) < 2:
        return None
    shares, random = members / members.sum(1, keepdims=True), np.random.default_rng(0)

    def gap(rows: np.ndarray) -> float:
        return float(pdist(shares @ rows, "cityblock").max() / 2)

    shuffled = [gap(random.permutation(profiles)) for _ in range(SHUFFLES)]
    return {"gap": gap(profiles), "by_chance": float(np.quantile(shuffled, 0.95))}
