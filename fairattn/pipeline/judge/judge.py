"""The one judge: from the three models' probabilities on the test rows to the verdict, and to what ships.

`verdict` in verdict.py decides each target. For several labels, summed_verdict.py makes one verdict of theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.groups.engine.goal import RATES, Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.targets import Target, targets_in
from fairattn.metrics.calibration import Bands
from fairattn.metrics.intervals import rate_bounds
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.metrics.uncertainty.small_cells import FEWEST_UNITS
from fairattn.pipeline.judge.summed_verdict import summed, too_rare
from fairattn.pipeline.judge.verdict import TestRows, verdict
from fairattn.runs.split_audit import audit_label, audit_split
from fairattn.support.columns import encode_groups

THRESHOLDS = 41
Probabilities = Mapping[str, np.ndarray]  # by role


@dataclass(frozen=True, eq=False)
class Judgement:
    record: dict[str, Any]  # the verdict and the audits, as result.json has them
    roles: Sequence[str]  # for each target, the model that ships
    probabilities: Probabilities  # with those of what ships
    predictions: Mapping[str, np.ndarray]

    @property
    def shipped(self) -> str:
        """A role, or "by label"."""
        return self.record["shipped"]


def judge(
    probabilities: Probabilities,
    test: Split,
    classes: tuple[str, ...],
    goal: Goal,
    records: Sequence[Record],
    names: tuple[str, str],
    offers_labels: bool = True,
) -> Judgement:
    """`names` are the words for the corrected and the plain model. `offers_labels`: group labels could be given."""
    entries: list[dict[str, Any]] = []
    for target, record in zip(targets_in(test.labels), records, strict=True):
        rows, chances, audits = _as_classes(target, test, probabilities, classes, goal)
        predictions = {role: each.argmax(1) for role, each in chances.items()}
        sizes, point = np.bincount(rows.labels, minlength=2), None
        if target.label is not None and sizes.min() < FEWEST_UNITS:
            decided, shipped = too_rare(sizes), "plain" if record.unchanged else "candidate"
        else:
            decided, shipped = verdict(rows, predictions, goal, names, record, offers_labels)
            point = at_operating_point(goal, rows.labels, chances[shipped], rows.units)
        entry = audits | {"test": audits[shipped], "verdict": decided, "shipped": shipped, "operating_point": point}
        if target.label is None:
            entry["thresholds"] = _across_thresholds(rows, decided["figure"], chances, classes)
        else:
            entry["positives"] = int(sizes[1])
        entries.append(entry)
    roles = [entry["shipped"] for entry in entries]
    if test.labels.ndim == 1:
        return Judgement(
            entries[0], roles, probabilities, {role: each.argmax(1) for role, each in probabilities.items()}
        )
    return _of_several_labels(
        summed(dict(zip(classes, entries, strict=True)), len(test), goal, names), roles, probabilities
    )


def _of_several_labels(record: dict[str, Any], roles: Sequence[str], probabilities: Probabilities) -> Judgement:
    """What ships may have each label from another model."""
    shipping = np.column_stack([probabilities[role][:, label] for label, role in enumerate(roles)])
    chances = {**probabilities, record["shipped"]: shipping}
    return Judgement(record, roles, chances, {role: (each > 0.5).astype(int) for role, each in chances.items()})


def _as_classes(
    target: Target, test: Split, probabilities: Probabilities, classes: tuple[str, ...], goal: Goal
) -> tuple[TestRows, Probabilities, dict[str, Any]]:
    """The target's rows, and by role the probabilities of its classes and the audit."""
    audits: dict[str, Any]
    if (label := target.label) is None:
        positive = None if goal.positive is None else classes[goal.positive]
        audits = {role: audit_split(test, each.argmax(1), classes, positive) for role, each in probabilities.items()}
    else:
        audits = {role: audit_label(test, label, each) for role, each in probabilities.items()}
        scores = {role: each[target.rows(test.labels), label] for role, each in probabilities.items()}
        probabilities = {role: np.c_[1 - each, each] for role, each in scores.items()}
        test, classes = test.of_label(label), ("0", "1")
    groups, group_names = encode_groups(test.sensitive, len(test))
    rows = TestRows(test.labels, groups, len(classes), goal.positive, test.units, group_names, classes)
    return rows, probabilities, audits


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
        # Of the second class's probability, or with more classes, of the likeliest one's.
        shown = np.ones(len(labels), int) if probabilities.shape[1] == 2 else probabilities.argmax(1)
        scores, is_true = probabilities[np.arange(len(labels)), shown], labels == shown
        if error := Bands(scores).of(np.sort(scores[~is_true]), np.sort(scores[is_true]), worth)[1]:
            point |= {"measure": "expected calibration error", "value": error.value, "interval": list(error.interval)}
    return point


def _across_thresholds(
    rows: TestRows, figure: str, probabilities: Mapping[str, np.ndarray], classes: tuple[str, ...]
) -> dict[str, Any]:
    """The figure and accuracy as more rows are given the positive class, or else the rarest. It decides nothing."""
    present, sizes = np.unique(rows.labels, return_counts=True)
    moved = int(present[sizes.argmin()]) if rows.positive is None else rows.positive

    def point(predictions: np.ndarray) -> dict[str, float | None]:
        flagged, accuracy = float((predictions == moved).mean()), float((predictions == rows.labels).mean())
        return {"flagged": flagged, "accuracy": accuracy, "figure": rows.figure(figure, predictions)}

    def curve(chances: np.ndarray) -> list[dict[str, float | None]]:
        others = np.where(np.arange(chances.shape[1]) == moved, -1, chances)
        lead = chances[:, moved] / np.maximum(others.max(1), 1e-30)
        thresholds = np.quantile(lead, np.linspace(1, 0, THRESHOLDS + 2)[1:-1])
        return [point(np.where(lead > threshold, moved, others.argmax(1))) for threshold in thresholds]

    return {
        "class": classes[moved],
        "curves": {name: curve(probabilities[name]) for name in ("plain", "candidate")},
        "points": {name: point(chances.argmax(1)) for name, chances in probabilities.items()},
    }
