"""Whether a model is fairer than its plain opponent, from both models' predictions on the same test rows."""

import math
from typing import Any

import numpy as np

from fairattn.metrics.paired import Difference, paired_differences

WORTH_KNOWING = 0.02  # a smaller gain is not worth collecting rows for
ASSUMED_GAIN, ASSUMED_SHARE = 0.1, 0.2  # without groups: of a group that is this share of the rarest class
_POWER = 1.96 + 0.84  # standard errors at which a 95% interval shows a gain four times in five


def verdict(
    labels: np.ndarray,
    groups: np.ndarray,
    predictions: np.ndarray,
    plain: np.ndarray,
    class_count: int,
    names: tuple[str, str] = ("chosen", "plain"),
) -> dict[str, Any]:
    """All are codes, and a row without a group has -1. The outcome follows the interval of the worst group's gain."""
    figures = ("accuracy", "worst_group_accuracy")
    found = paired_differences(labels, groups, {0: predictions}, {0: plain}, class_count, None, figures=figures)
    accuracy, gain = found["accuracy"], found["worst_group_accuracy"]
    assert accuracy is not None
    model, opponent = (f"the {name} model" for name in names)
    cost = _cost(accuracy.value, float((predictions == labels).mean()))
    rows: int | None
    if gain is None or len(np.unique(groups[groups >= 0])) < 2:
        gain, outcome, rows = None, "unverified", _rows_without_groups(labels, predictions != plain)
        reason = "are all of one group" if (groups >= 0).any() else "have no groups"
        first = f"The test rows {reason}, so nothing shows whether {model} is fairer than {opponent}, and {cost}."
        second = (
            f"About {rows:,} test rows with groups (--sensitive) would show a gain of {_points(ASSUMED_GAIN)} in a "
            "group that makes up a fifth of the rarest class."
        )
    else:
        outcome = "no_difference" if gain.within_noise else "fairer" if gain.value > 0 else "worse"
        rows = _rows_to_settle(gain, int((groups >= 0).sum())) if gain.within_noise and gain.low < gain.high else None
        cells = (groups * class_count + labels)[groups >= 0]
        worst = np.nanmin(_cell_means(cells, (predictions == labels)[groups >= 0]))
        first = (
            f"On its worst group {model} is right {worst:.1%} of the time and {opponent} {worst - gain.value:.1%}, "
            f"a {'loss' if gain.value < 0 else 'gain'} of {_points(abs(gain.value))} "
            f"(95% interval of the gain: {100 * gain.low:.1f} to {100 * gain.high:.1f})."
        )
        second = f"{cost[0].upper()}{cost[1:]}, {_advice(outcome, accuracy, rows, model, opponent)}."
    return {
        "outcome": outcome,
        "text": f"{first} {second}",
        "models": list(names),
        "worst_group_gain": gain and vars(gain),
        "accuracy_gain": vars(accuracy),
        "rows_to_settle": rows,
    }


def _cell_means(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    places = np.unique(cells, return_inverse=True)[1]
    return np.bincount(places, values) / np.bincount(places)


def _points(share: float) -> str:
    return f"{100 * share:.1f} points"


def _cost(change: float, accuracy: float) -> str:
    if abs(change) < 0.0005:
        return f"its overall accuracy is the same, {accuracy:.1%}"
    side = "lower" if change < 0 else "higher"
    return f"its overall accuracy is {_points(abs(change))} {side}, {accuracy:.1%} against {accuracy - change:.1%}"


def _advice(outcome: str, accuracy: Difference, rows: int | None, model: str, opponent: str) -> str:
    if outcome == "fairer":
        return "so ship it" + " if that price is worth paying" * (accuracy.value <= -0.0005)
    if outcome == "worse":
        return f"so ship {opponent}"
    if rows is None:
        return "and both give the same answers, so ship either"
    choice = opponent if accuracy.high < 0 else model if accuracy.low > 0 else "either"
    return f"and the gain is within chance, so ship {choice}; about {rows:,} test rows with groups would settle it"


def _rounded(rows: float) -> int:
    unit = 10 ** max(1, int(math.log10(max(rows, 1))) - 1)
    return unit * math.ceil(rows / unit)


def _rows_to_settle(gain: Difference, rows: int) -> int:
    """An interval narrows with the root of the rows."""
    error = (gain.high - gain.low) / (2 * 1.96)
    return _rounded(rows * max(1.5, (_POWER * error / max(abs(gain.value), WORTH_KNOWING)) ** 2))


def _rows_without_groups(labels: np.ndarray, differs: np.ndarray) -> int:
    """A paired difference's variance is the share of rows on which the models differ, which exceeds the gain."""
    rarest = np.unique(labels, return_counts=True)[1].min() / len(labels)
    variance = max(float(_cell_means(labels, differs).max()), 1.5 * ASSUMED_GAIN)
    return _rounded(_POWER**2 * variance / ASSUMED_GAIN**2 / (ASSUMED_SHARE * rarest))
