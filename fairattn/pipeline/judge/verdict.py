"""Whether the corrected model is fairer than the plain one on one target, and which to ship."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairattn.groups.engine.goal import OBJECTIVES
from fairattn.groups.engine.head import Record
from fairattn.groups.engine.thresholds import accuracy_when_balanced
from fairattn.groups.selection import near_chance
from fairattn.groups.weights import equal_weights
from fairattn.metrics.figures import WORST_CLASS
from fairattn.metrics.intervals import Estimate
from fairattn.pipeline.judge.comparison import (
    OPPONENTS,
    GroupComparison,
    counted_comparison,
    decision,
    is_by_class,
    on_every_cell,
)
from fairattn.pipeline.judge.request import Request, at_operating_point
from fairattn.pipeline.judge.rows import CORRECTED, PLAIN, TestRows
from fairattn.pipeline.judge.sentences import Wording, next_step
from fairattn.runs.folder import ROLES

NO_RECORD = Record(0, 0.0, ())  # for a model that the engine did not make


def verdict(
    rows: TestRows, request: Request, record: Record = NO_RECORD, estimate: GroupComparison | None = None
) -> tuple[dict[str, Any], str]:
    """The verdict, and the role that ships. An `estimate` takes the place of the rows' own groups."""
    goal, strays = request.goal, stray_classes(rows.labels, record)
    judged = rows.on(~np.isin(rows.labels, strays))
    groups = estimate or counted_comparison(judged, OBJECTIVES[goal.objective])
    if groups.obstacle:  # the worst class is what can be compared without groups. It is no measure of fairness.
        groups = replace(on_every_cell(judged, WORST_CLASS), obstacle=groups.obstacle, to_settle=groups.to_settle)
    if record.unchanged:  # all three are one model
        groups = replace(groups, gains=dict.fromkeys(OPPONENTS, Estimate(0.0, 0.0, 0.0)))
    outcome, winner = ("unverified", "candidate") if groups.obstacle else decision(groups.gains, goal)
    # Neither opponent is protected, so neither takes the place of a model that is.
    shipped = "plain" if record.unchanged else "candidate" if request.is_protected(record) else winner
    model = ROLES.index(shipped)

    point = at_operating_point(goal, rows.labels, rows.probabilities[model], rows.units)
    point["class"] = None if goal.rate is None or rows.positive is None else rows.class_names[rows.positive]
    mean_class = float(np.average(judged.right[model], weights=equal_weights(judged.labels)))
    if goal.point != "balanced":  # the user's threshold is no sign of a weak model
        logits = np.log(judged.probabilities[model].clip(1e-30))
        mean_class = max(mean_class, accuracy_when_balanced(logits, judged.labels))
    matched, plain, about = groups.gains["matched"], groups.gains["plain"], "about " if estimate else ""
    in_class = [f" in class {name}" if is_by_class(groups.figure) else "" for name in rows.class_names]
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
        "accuracy_gain": vars(rows.gain("accuracy", CORRECTED, PLAIN)),
        **rows.price(),
        "lost_to": winner if outcome == "worse" else None,
        "too_small": [
            f"{rows.group_names[group]}{in_class[label]}: {about}{n}" for (group, label), n in groups.too_small.items()
        ],
        "stray_classes": [rows.misses(label, PLAIN) for label in strays],
        "not_kept": request.not_kept(record, shipped, point),
        "operating_point": point,
        "annotated_rows": request.annotated_rows,
        "rows_to_settle": groups.rows_to_settle if outcome == "inconclusive" else None,
    }
    wording = Wording(figures, groups, request, record)
    words = {"text": " ".join(wording.text(rows)), "next_step": next_step(wording.advice(shipped, mean_class))}
    if goal.is_one_of_several:  # for the verdict that sums them up
        words["to_settle"] = wording.to_settle()
    return {"outcome": outcome} | words | figures, shipped


def stray_classes(labels: np.ndarray, record: Record) -> list[int]:
    """Those that the engine did not balance. Every model fails them, which would hide how all the other rows fare."""
    present = set(np.unique(labels).tolist())
    strays = present.intersection(record.stray_classes)
    return sorted(strays) if len(present - strays) > 1 else []
