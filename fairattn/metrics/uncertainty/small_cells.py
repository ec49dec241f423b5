"""The cells, each one group's rows of one class, whose noise would hide what all the others show."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtr

from fairattn.metrics.intervals import ALPHA

FEWEST_UNITS = 20
_CELL = ["group", "label"]


def too_small(
    groups: np.ndarray, labels: np.ndarray, units: np.ndarray | None, right: np.ndarray, rivals: Sequence[np.ndarray]
) -> dict[tuple[int, int], int]:
    """Their units, by group and class. A cell stays if the model is surely `right` less often there than a rival."""
    rows = pd.DataFrame({"group": groups, "label": labels, "unit": np.arange(len(labels)) if units is None else units})
    rows = rows.assign(**{str(n): 1 * right - rival for n, rival in enumerate(rivals)})[groups >= 0]
    gains = rows.groupby([*_CELL, "unit"]).mean()
    won, lost = (part.groupby(_CELL).sum().to_numpy() for part in (gains > 0, gains < 0))
    sizes, shows_harm = gains.groupby(_CELL).size(), (bdtr(won, won + lost, 0.5) < ALPHA / 2).any(1)
    # A class keeps two groups to compare, unless all its cells are small and two other classes can be judged.
    second = sizes.groupby("label").transform(lambda part: np.sort(part)[-2:][0])
    judged = ((sizes >= FEWEST_UNITS).groupby("label").sum() >= 2).sum()
    is_rare_class = (sizes.groupby("label").transform("max") < FEWEST_UNITS) & (judged >= 2)
    is_spare = (sizes < second / 2) | (second >= FEWEST_UNITS) | is_rare_class
    return sizes[(sizes < FEWEST_UNITS) & is_spare & ~shows_harm].to_dict()
