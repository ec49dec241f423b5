"""Whether a candidate is fairer than the plain model, and which to ship, from their predictions on the test rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.engine.thresholds import accuracy_when_balanced
from fairattn.groups.selection import near_chance
from fairattn.groups.weights import equal_weights
from fairattn.metrics.margin import MARGIN, is_within_margin
from fairattn.metrics.uncertainty.paired import Difference
from fairattn.pipeline.judge import sentences
from fairattn.pipeline.judge.comparison import (
    OPPONENTS,
    GroupComparison,
    TestRows,
    compare_groups,
    on_the_worst_class,
)
from fairattn.pipeline.judge.price import misses_of, price_of
from fairattn.pipeline.judge.request import Request, at_operating_point, not_kept

__all__ = ["TestRows", "decision", "verdict"]
_PLAIN_REQUEST = Request()


def decision(gains: Mapping[str, Difference], goal: Goal) -> tuple[str, str]:
    """The outcome, and what ships. Only a loss beyond noise overrules the choice that was made on validation."""
    matched, plain = gains["matched"], gains["plain"]
    # The plain model as it stands is not at an operating point that the user asked for, so then it cannot ship.
    is_balanced = goal.point == "balanced"
    rivals = OPPONENTS if is_balanced else ("matched",)
    if lost_to := [name for name in rivals if gains[name].high < 0]:
        return "worse", min(lost_to, key=lambda name: gains[name].value)
    if matched.low > 0 and plain.value >= 0:
        return "fairer", "candidate"
    if matched.low > 0 and not is_balanced:
        return "mixed", "candidate"
    is_equal = is_within_margin(matched) and all(gains[name].low >= -MARGIN for name in rivals)
    return "no_difference" if is_equal else "inconclusive", "candidate"


def verdict(
    rows: TestRows,
    predictions: Mapping[str, np.ndarray],
    goal: Goal,
    request: Request = _PLAIN_REQUEST,
    record: Record | None = None,
    probabilities: Mapping[str, np.ndarray] | None = None,
    estimate: GroupComparison | None = None,
    annotated_rows: int | None = None,
) -> tuple[dict[str, Any], str]:
    """The verdict, and which of the `predictions` ships. An `estimate` takes the place of the rows' own groups."""
    strays = stray_classes(rows.labels, record)
    kept = ~np.isin(rows.labels, strays)
    judged, answers = rows.select(kept), {role: each[kept] for role, each in predictions.items()}
    groups = estimate or compare_groups(judged, answers, goal)
    if groups.obstacle:
        groups = on_the_worst_class(groups, judged, answers)
    is_unchanged = bool(record and record.unchanged)
    if is_unchanged:  # all three are one model
        groups = replace(groups, gains=dict.fromkeys(OPPONENTS, Difference(0.0, 0.0, 0.0)))
    outcome, winner = ("unverified", "candidate") if groups.obstacle else decision(groups.gains, goal)
    # Neither opponent is protected, so neither takes the place of a model that is.
    shipped = "plain" if is_unchanged else "candidate" if request.is_protected(record) else winner
    point = None
    if probabilities is not None:
        point = at_operating_point(goal, rows.labels, probabilities[shipped], rows.units)
        point["class"] = None if goal.rate is None or rows.positive is None else rows.class_name(rows.positive)
    mean_class = float(np.average(answers[shipped] == judged.labels, weights=equal_weights(judged.labels)))
    if goal.point != "balanced" and probabilities is not None:  # the user's threshold is no sign of a weak model
        logits = np.log(probabilities[shipped][kept].clip(1e-30))
        mean_class = max(mean_class, accuracy_when_balanced(logits, judged.labels))
    matched, plain = groups.gains["matched"], groups.gains["plain"]
    figures = {
        "outcome": outcome,
        "is_near_chance": bool(near_chance(mean_class, len(np.unique(judged.labels)))),
        "models": list(request.names),
        "figure": groups.figure,
        "levels": dict(groups.levels),
        "gain_over_matched": vars(matched),
        "gain_over_plain": vars(plain),
        "threshold_is_the_gain": bool(plain.low > 0 >= matched.value),
        "worst_group_gain": groups.worst_group_gain and vars(groups.worst_group_gain),
        "accuracy_gain": vars(rows.gain("accuracy", predictions["candidate"], predictions["plain"])),
        **price_of(rows, predictions, probabilities),
        "lost_to": winner if outcome == "worse" else None,
        "too_small": list(groups.too_small),
        "stray_classes": misses_of(strays, rows, predictions, ("candidate", "plain")),
        "not_kept": not_kept(request, goal, record, shipped, point),
        "operating_point": point,
        "annotated_rows": annotated_rows,
        "rows_to_settle": groups.rows_to_settle if outcome in ("inconclusive", "unverified") else None,
    }
    accuracy = float((predictions["candidate"] == rows.labels).mean())
    words = {
        "text": sentences.text(figures, groups, rows, accuracy, goal, request, record),
        "next_step": sentences.next_step(figures, groups, shipped, mean_class, goal, request, record),
    }
    if goal.is_one_of_several:  # for the verdict that sums them up
        words["to_settle"] = sentences.to_settle(groups, request)
    return {"outcome": outcome} | words | figures, shipped


def stray_classes(labels: np.ndarray, record: Record | None) -> list[int]:
    """Those that the engine did not balance. Every model fails them, which would hide how all the other rows fare."""
    present = set(np.unique(labels).tolist())
    strays = present.intersection(record.stray_classes if record else ())
    return sorted(strays) if len(present - strays) > 1 else []
