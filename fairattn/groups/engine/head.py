"""The engine: from a trained last layer to a fairer one. `pipeline/correct.py` is its only caller.

It takes out of the logits what the main factors and the shortcuts explain within each class, and sets the threshold.
`Search._option` chooses that threshold. Both steps are linear, so they fold into the layer.
All rows here are ones that the layer did not train on.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairattn.groups.engine import thresholds
from fairattn.groups.engine.directions import Directions
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.search import Search
from fairattn.groups.linear import Linear


@dataclass(frozen=True)
class Record:
    """What the engine did. A strength of 1 takes out all that a direction explains within the classes."""

    factors: int
    factor_strength: float
    shortcut_strengths: tuple[float, ...]
    is_held_by_budget: bool = False
    unchanged: str | None = None  # why the plain layer is given back
    word_strength: float = 0.0  # of the blindness to protected words
    is_held_by_doubt: bool = False  # whether a cluster is a shortcut or the task itself


def fairer_head(
    plain: Linear,
    inputs: np.ndarray,
    labels: np.ndarray,
    directions: Directions,
    goal: Goal,
    *,
    logits: np.ndarray | None = None,
    least_accuracy: float | None = None,
    as_stored: Callable[[Linear], Linear] = lambda head: head,
) -> tuple[Linear, Record]:
    """The `directions` read the same `inputs` as the `plain` layer.

    `logits` stand in for the layer's own, as cross-validation gives them. The budget counts from the layer's accuracy,
    unless `least_accuracy` is given. `as_stored` makes a layer what the model can hold, such as one without a bias.
    """
    logits = plain(inputs).astype(float) if logits is None else logits
    least_accuracy = goal.least_accuracy(logits, labels) if least_accuracy is None else least_accuracy
    for strength, blinding in directions.insertions.blindings() if directions.insertions else ():
        start = plain.after(blinding)
        blind = logits + start(inputs) - plain(inputs)
        head, record = _searched(
            start, blind, inputs, labels, directions.after(blinding), goal, least_accuracy, as_stored
        )
        if not record.unchanged:
            return head, replace(record, word_strength=strength)
    return _searched(
        plain, logits, inputs, labels, replace(directions, insertions=None), goal, least_accuracy, as_stored
    )


def _searched(
    plain: Linear,
    logits: np.ndarray,
    inputs: np.ndarray,
    labels: np.ndarray,
    directions: Directions,
    goal: Goal,
    least_accuracy: float,
    as_stored: Callable[[Linear], Linear],
) -> tuple[Linear, Record]:
    present, codes = np.unique(labels, return_inverse=True)
    record = Record(len(directions.factors.bias), 0.0, (0.0,) * len(directions.shortcuts))
    if len(present) < 2 or (goal.needs_positive and goal.positive not in present):
        return plain, replace(record, unchanged="The validation rows lack a class that is needed to set a threshold.")
    if goal.point == "balanced" and not directions.insertions and (logits.argmax(1) == labels).all():
        return plain, replace(record, unchanged="On validation, there is no error to learn from.")
    # A class without rows here could only lose, so it is left out of the search and moves with the others' mean.
    widened = np.full((len(plain.bias), len(present)), 1 / len(present))
    widened[present] = np.eye(len(present))
    goal_here = replace(goal, positive=int(np.searchsorted(present, goal.positive or 0)))
    search = Search(logits[:, present], inputs, codes, directions, goal_here, least_accuracy)
    for option in search.options():
        change, scale = search.corrections.folded(option.strengths), thresholds.calibrated(option.logits, codes)[0]
        weight, bias = plain.weight - widened @ change.weight, plain.bias + widened @ (option.offsets - change.bias)
        head = as_stored(wanted := Linear(scale * weight, scale * bias))
        stored_logits = scale * option.logits + (head(inputs) - wanted(inputs))[:, present]
        if (stored_logits.argmax(1) == codes).mean() >= least_accuracy:
            factors, joint, *tuned = option.strengths.tolist()
            taken = search.corrections.taken_out
            is_doubted = search.corrections.is_held_by_doubt and not option.is_held  # else the budget is the limit
            totals = (
                alone + joint * (shortcut in taken) for alone, shortcut in zip(tuned, directions.shortcuts, strict=True)
            )
            return head, Record(record.factors, factors, tuple(totals), option.is_held, is_held_by_doubt=is_doubted)
    aim = "gains anything" if goal.point == "balanced" else f"meets the operating point {goal.operating_point}"
    reason = f"On validation, no model {aim} and loses at most {goal.max_accuracy_loss or 0:.1%} of accuracy."
    return plain, replace(record, is_held_by_budget=True, unchanged=reason)


def matched_head(plain: Linear, inputs: np.ndarray, labels: np.ndarray, predictions: np.ndarray, goal: Goal) -> Linear:
    """The plain layer with its threshold moved until it gives each class as often as the `predictions` do."""
    logits, rows = plain(inputs).astype(float), goal.rated_rows(labels)
    offsets = thresholds.predicting(logits[rows], np.bincount(predictions[rows], minlength=logits.shape[1]))
    present, codes = np.unique(labels, return_inverse=True)
    scale = thresholds.calibrated(logits[:, present], codes)[0] if len(present) > 1 else 1.0
    return Linear(scale * plain.weight, scale * (plain.bias + offsets))
