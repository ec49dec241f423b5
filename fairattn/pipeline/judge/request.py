"""What the user asked for beside the goal, and what of it all the model that ships does not keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairattn.errors import listing
from fairattn.groups.engine.goal import RATES, Goal
from fairattn.groups.engine.head import Record
from fairattn.metrics.calibration import Bands
from fairattn.metrics.intervals import rate_bounds
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.reports.verdict import measured_rate


@dataclass(frozen=True)
class Request:
    names: tuple[str, str] = ("corrected", "plain")  # the verdict's words for the corrected and the plain model
    protected: Sequence[str] = ()
    protects_words: bool = False  # rather than what pictures show
    has_run: bool = True  # a folder that keeps all three models, and whose test rows can be annotated

    @property
    def titles(self) -> dict[str, str]:
        candidate, plain = (f"the {name} model" for name in self.names)
        return {"candidate": candidate, "matched": f"{plain} at the same threshold", "plain": plain}

    def is_protected(self, record: Record | None) -> bool:
        """Whether the corrected model has the protection that was asked for."""
        if record and (record.unchanged or (self.protects_words and not record.word_strength)):
            return False
        return bool(self.protected)


def at_operating_point(
    goal: Goal, labels: np.ndarray, probabilities: np.ndarray, units: np.ndarray | None = None
) -> dict[str, Any]:
    """What the user asked for, and what the model that ships gives."""
    worth = Dependence.of(units, labels, [np.zeros_like(labels)], [probabilities.argmax(1)]).overall_worth
    point: dict[str, Any] = {"name": goal.operating_point, "measure": None, "value": None, "interval": None}
    if goal.rate is not None and len(flagged := probabilities.argmax(1)[goal.rated_rows(labels)] == goal.positive):
        low, high = rate_bounds(flagged.sum(keepdims=True) * worth, np.array([len(flagged) * worth]))
        point |= {"measure": RATES[goal.point], "value": float(flagged.mean()), "interval": [low.item(), high.item()]}
    if goal.point == "natural":
        # Of the positive one of two classes, or else of the likeliest class.
        has_positive = goal.positive is not None and probabilities.shape[1] == 2
        shown = np.full(len(labels), goal.positive) if has_positive else probabilities.argmax(1)
        scores, is_true = probabilities[np.arange(len(labels)), shown], labels == shown
        if error := Bands(scores).of(np.sort(scores[~is_true]), np.sort(scores[is_true]), worth)[1]:
            point |= {"measure": "expected calibration error", "value": error.value, "interval": list(error.interval)}
    return point


def not_kept(
    request: Request, goal: Goal, record: Record | None, shipped: str, point: Mapping[str, Any] | None = None
) -> list[str]:
    """A clause for each. `point` is the operating point as the test rows show it."""
    clauses, protected = [], listing(request.protected)
    if protected and not request.is_protected(record):
        clauses.append(f"the model that ships has no protection of {protected}")
    measured = f" (the test rows show {measured_rate(point)})" if point and point["value"] is not None else ""
    if goal.point != "balanced" and shipped == "plain":
        clauses.append(f"the operating point {goal.operating_point} could not be set{measured}")
    elif goal.rate is not None and point and point["interval"]:
        low, high = point["interval"]
        if low > goal.rate if goal.point == "fpr" else high < goal.rate:
            clauses.append(f"the operating point {goal.operating_point} is clearly missed{measured}")
    return clauses
