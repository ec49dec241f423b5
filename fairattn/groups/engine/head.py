"""The engine: from a trained last layer to a fairer one. `pipeline/correct.py` is its only caller.

It takes out of the logits what the main factors and the shortcuts explain within each class, and sets the threshold.
`Search._option` chooses that threshold. Both steps are linear, so they fold into the layer.
All rows here are ones that the layer did not train on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairattn.groups.engine import thresholds
from fairattn.groups.engine.directions import Directions
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.search import Option, Search
from fairattn.groups.engine.stray import stray_classes, stray_offsets
from fairattn.groups.linear import Linear, widening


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
    stray_classes: Sequence[int] = ()  # that were left out of the balancing


@dataclass(frozen=True, eq=False)
class _HeldOut:
    inputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    least_accuracy: float
    as_stored: Callable[[Linear], Linear]


def fairer_head(
    plain: Linear,
    inputs: np.ndarray,
    labels: np.ndarray,
    directions: Directions,
    goal: Goal,
    *,
    logits: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    least_accuracy: float | None = None,
    as_stored: Callable[[Linear], Linear] = lambda head: head,
) -> tuple[Linear, Record]:
    """The `directions` read the same `inputs` as the `plain` layer.

    `logits` stand in for the layer's own, as cross-validation gives them. `weights` give the classes of a sample their
    shares of the data. The budget counts from the layer's accuracy, unless `least_accuracy` is given. `as_stored` makes
    a layer what the model can hold, such as one without a bias.
    """
    logits = plain(inputs).astype(float) if logits is None else logits
    weights = np.ones(len(labels)) if weights is None else weights
    least_accuracy = goal.least_accuracy(logits, labels, weights) if least_accuracy is None else least_accuracy
    rows = _HeldOut(inputs, labels, weights, least_accuracy, as_stored)
    for strength, blinding in directions.insertions.blindings() if directions.insertions else ():
        start = plain.after(blinding)
        head, record = _searched(start, logits + start(inputs) - plain(inputs), rows, directions.after(blinding), goal)
        if not record.unchanged:
            return head, replace(record, word_strength=strength)
    return _searched(plain, logits, rows, replace(directions, insertions=None), goal)


def _searched(
    plain: Linear, logits: np.ndarray, rows: _HeldOut, directions: Directions, goal: Goal
) -> tuple[Linear, Record]:
    present = np.unique(rows.labels)
    record = Record(len(directions.factors.bias), 0.0, (0.0,) * len(directions.shortcuts))
    if len(present) < 2 or (goal.needs_positive and goal.positive not in present):
        return plain, replace(record, unchanged="The validation rows lack a class that is needed to set a threshold.")
    strays = _strays(logits, rows, goal)
    searched, kept = np.setdiff1d(present, strays), ~np.isin(rows.labels, strays)
    record = replace(record, stray_classes=tuple(strays))
    can_only_lose = goal.asks_only_for_a_gain and goal.objective != "demographic-parity" and not directions.insertions
    if can_only_lose and (logits.argmax(1) == rows.labels)[kept].all():
        return plain, replace(record, unchanged="On validation, there is no error to learn from.")
    codes, weights = np.searchsorted(searched, rows.labels[kept]), rows.weights[kept]
    search = Search(
        logits[kept][:, searched],
        rows.inputs[kept] if strays else rows.inputs,
        codes,
        directions.of_rows(kept),
        replace(goal, positive=int(np.searchsorted(searched, goal.positive or 0))),
        rows.least_accuracy * rows.weights.sum() / weights.sum(),  # as if no row of a stray class were found
        weights,
    )
    # A class that is stray, or has no rows here, could only lose. It moves with the others' mean.
    widened = widening(searched, len(plain.bias))
    unseen = logits - plain(rows.inputs)  # what cross-validation changes
    for option in search.options():
        change = search.corrections.folded(option.strengths)
        weight, bias = plain.weight - widened @ change.weight, plain.bias + widened @ (option.offsets - change.bias)
        scale = thresholds.calibrated(option.logits, codes, weights)[0]
        if head := _within_budget(Linear(scale * weight, scale * bias), scale * unseen, rows, strays, goal):
            return head, _with_strengths(record, search, option)
    aim = "gains anything" if goal.point == "balanced" else f"meets the operating point {goal.operating_point}"
    reason = f"On validation, no model {aim} and loses at most {goal.max_accuracy_loss or 0:.1%} of accuracy."
    return plain, replace(record, is_held_by_budget=True, unchanged=reason)


def _strays(logits: np.ndarray, rows: _HeldOut, goal: Goal) -> list[int]:
    present, codes = np.unique(rows.labels, return_inverse=True)
    shares = np.take(goal.shares, present) if goal.shares else np.bincount(codes, rows.weights) / rows.weights.sum()
    named = next((code for code, label in enumerate(present) if label == goal.positive), None)
    return present[stray_classes(logits[:, present], codes, shares, named)].tolist()


def _within_budget(wanted: Linear, unseen: np.ndarray, rows: _HeldOut, strays: list[int], goal: Goal) -> Linear | None:
    """The layer as it is stored, with the stray classes' thresholds."""
    present = np.unique(rows.labels)
    for reach in ("natural" if goal.point == "natural" else "cheap", "none"):
        offsets = stray_offsets(wanted(rows.inputs) + unseen, rows.labels, strays, rows.weights, reach) if strays else 0
        head = rows.as_stored(Linear(wanted.weight, wanted.bias + offsets))
        predictions = present[(head(rows.inputs) + unseen)[:, present].argmax(1)]
        if np.average(predictions == rows.labels, weights=rows.weights) >= rows.least_accuracy:
            return head
    return None


def _with_strengths(record: Record, search: Search, option: Option) -> Record:
    factors, joint, *tuned = option.strengths.tolist()
    totals = (
        alone + joint * (shortcut in search.corrections.taken_out)
        for alone, shortcut in zip(tuned, search.shortcuts, strict=True)
    )
    return replace(
        record,
        factor_strength=factors,
        shortcut_strengths=tuple(totals),
        is_held_by_budget=option.is_held,
        is_held_by_doubt=search.corrections.is_held_by_doubt and not option.is_held,  # else the budget is the limit
    )


def matched_head(
    plain: Linear,
    inputs: np.ndarray,
    labels: np.ndarray,
    predictions: np.ndarray,
    goal: Goal,
    weights: np.ndarray | None = None,
) -> Linear:
    """The plain layer with its threshold moved until it gives each class as often as the `predictions` do."""
    logits, rows = plain(inputs).astype(float), goal.rated_rows(labels)
    offsets = thresholds.predicting(logits[rows], np.bincount(predictions[rows], minlength=logits.shape[1]))
    present, codes = np.unique(labels, return_inverse=True)
    scale = thresholds.calibrated(logits[:, present], codes, weights)[0] if len(present) > 1 else 1.0
    return Linear(scale * plain.weight, scale * (plain.bias + offsets))
