"""Whether scores mean what the audit takes them to: more of the positive class, on one scale."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError
from fairattn.metrics.scores import are_probabilities

_FEWEST_ROWS = 20  # fewer may lie in any range by chance
_LEAST_OVERLAP = 0.25  # of the two ranges' union


def follows_scores(is_flagged: np.ndarray, scores: np.ndarray) -> bool:
    """Whether some threshold on the scores flags just these rows, which are neither none nor all."""
    flagged, others = (scores[side & ~np.isnan(scores)] for side in (is_flagged, ~is_flagged))
    return bool(len(flagged) and len(others) and flagged.min() > others.max())


def are_confidences(scores: np.ndarray) -> bool:
    """The likelier of two classes never has less than a half."""
    known = scores[~np.isnan(scores)]
    return len(known) >= _FEWEST_ROWS and bool(((known >= 0.5) & (known <= 1)).all())


def check_not_confidences(scores: Any, predictions: np.ndarray | None, positive: int, threshold: float | None) -> None:
    if predictions is None:
        is_explained = threshold is not None
    else:
        is_flagged = predictions[predictions >= 0] == positive
        # Where every row is flagged, a confidence is the positive class's probability too.
        is_explained = bool(is_flagged.all()) or follows_scores(is_flagged, scores[predictions >= 0])
    if are_confidences(scores) and not is_explained:
        raise FairattnError(
            "No score is below 0.5, so they look like the model's confidence in whichever class it predicted, as "
            "`pipeline` gives it. Give the positive class's probability: 1 - score where the other class is predicted. "
            "If they are that already, give a --threshold and no predictions."
        )


def check_one_scale(models: Sequence[Any], groupings: Sequence[tuple[np.ndarray, list[str]]]) -> None:
    """For scores that one threshold is to cut: those of two models, and those of each group."""
    known = [scores[~np.isnan(scores)] for scores in models]
    if len(known) == 2 and min(map(len, known)) and not all(map(are_probabilities, known)):
        lows, highs = np.transpose([np.quantile(scores, [0.01, 0.99]) for scores in known])
        if any(map(are_probabilities, known)) or highs.min() - lows.max() < _LEAST_OVERLAP * (highs.max() - lows.min()):
            raise _two_scales("The scores", known[0], "the other model's", known[1])
    for scores, (codes, names) in product(models, groupings):
        rows = pd.DataFrame({"group": codes, "outside": (scores < 0) | (scores > 1), "is_fraction": scores % 1 > 0})
        by_group = rows[(codes >= 0) & ~np.isnan(scores)].groupby("group")
        shares = by_group.mean()[by_group.size() >= _FEWEST_ROWS]
        inside = shares.index[(shares.outside == 0) & (shares.is_fraction > 0.5)]
        outside = shares.index[shares.outside > 0.5]
        if len(inside) and len(outside):
            mine, theirs = scores[codes == inside[0]], scores[codes == outside[0]]
            raise _two_scales(f"The scores of {names[inside[0]]}", mine, f"those of {names[outside[0]]}", theirs)


def _two_scales(first: str, mine: np.ndarray, second: str, theirs: np.ndarray) -> FairattnError:
    spans = [f"{np.nanmin(scores):.3g} to {np.nanmax(scores):.3g}" for scores in (mine, theirs)]
    return FairattnError(
        f"{first} run from {spans[0]} and {second} from {spans[1]}: two scales, which one threshold cannot cut alike. "
        "Put both on one scale, or give predicted classes (--prediction, and a column of classes for --against)."
    )
