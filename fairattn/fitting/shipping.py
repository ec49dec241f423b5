"""What a run with a verdict records of its three models on the test rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.fitting.summed_verdict import summed, too_rare
from fairattn.fitting.verdict import TestRows, verdict
from fairattn.groups.engine.goal import RATES, Goal
from fairattn.groups.engine.head import Record
from fairattn.metrics.calibration import Bands
from fairattn.metrics.intervals import rate_bounds
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.metrics.uncertainty.small_cells import FEWEST_UNITS
from fairattn.runs.split_audit import audit_label, audit_split
from fairattn.support.columns import encode_groups

THRESHOLDS = 41


def judged(
    test: Split,
    classes: tuple[str, ...],
    probabilities: Mapping[str, np.ndarray],
    goal: Goal,
    records: Sequence[Record],
    names: tuple[str, str],
    offers_labels: bool = True,
) -> dict[str, Any]:
    """`probabilities` are those of the candidate and its opponents. `offers_labels`: group labels could be given."""
    if test.labels.ndim == 2:
        labels = {
            name: _judged_label(test, label, probabilities, goal, record, names, offers_labels)
            for label, (name, record) in enumerate(zip(classes, records, strict=True))
        }
        return summed(labels, len(test), goal, names)
    positive = None if goal.positive is None else classes[goal.positive]
    rows, predictions = _test_rows(test, classes, goal), {name: own.argmax(1) for name, own in probabilities.items()}
    found, shipped = verdict(rows, predictions, goal, names, records[0], offers_labels)
    audits = {name: audit_split(test, own, classes, positive) for name, own in predictions.items()}
    return audits | {
        "test": audits[shipped],
        "verdict": found,
        "shipped": shipped,
        "operating_point": at_operating_point(goal, test.labels, probabilities[shipped], test.units),
        "thresholds": _across_thresholds(rows, found["figure"], probabilities, classes),
    }


def _test_rows(test: Split, classes: tuple[str, ...], goal: Goal) -> TestRows:
    groups, group_names = encode_groups(test.sensitive, len(test))
    return TestRows(test.labels, groups, len(classes), goal.positive, test.units, group_names, classes)


def _judged_label(
    test: Split,
    label: int,
    probabilities: Mapping[str, np.ndarray],
    goal: Goal,
    record: Record,
    names: tuple[str, str],
    offers_labels: bool,
) -> dict[str, Any]:
    rows, is_known = test.of_label(label), test.labels[:, label] >= 0
    scores = {name: own[is_known, label] for name, own in probabilities.items()}
    audits = {name: audit_label(test, label, own) for name, own in probabilities.items()}
    sizes, point = np.bincount(rows.labels, minlength=2), None
    if sizes.min() < FEWEST_UNITS:
        found, shipped = too_rare(sizes), "plain" if record.unchanged else "candidate"
    else:
        predictions = {name: (own > 0.5).astype(int) for name, own in scores.items()}
        found, shipped = verdict(_test_rows(rows, ("0", "1"), goal), predictions, goal, names, record, offers_labels)
        point = at_operating_point(goal, rows.labels, np.c_[1 - scores[shipped], scores[shipped]], rows.units)
    return audits | {
        "test": audits[shipped],
        "verdict": found,
        "shipped": shipped,
        "operating_point": point,
        "positives": int(sizes[1]),
    }


def at_operating_point(
    goal: Goal, labels: np.ndarray, probabilities: np.ndarray, units: np.ndarray | None = None
) -> dict[str, Any]:
    """What the user asked for, and what the model that ships gives."""
    worth = Dependence.of(units, labels, [np.zeros_like(labels)], [probabilities.argmax(1)]).overall_worth
    found: dict[str, Any] = {"name": goal.operating_point, "measure": None, "value": None, "interval": None}
    if goal.rate is not None and len(flagged := probabilities.argmax(1)[goal.rated_rows(labels)] == goal.positive):
        low, high = rate_bounds(flagged.sum(keepdims=True) * worth, np.array([len(flagged) * worth]))
        found |= {"measure": RATES[goal.point], "value": float(flagged.mean()), "interval": [low.item(), high.item()]}
    if goal.point == "natural":
        # Of the second class's probability, or with more classes, of the likeliest one's.
        shown = np.ones(len(labels), int) if probabilities.shape[1] == 2 else probabilities.argmax(1)
        scores, is_true = probabilities[np.arange(len(labels)), shown], labels == shown
        if error := Bands(scores).of(np.sort(scores[~is_true]), np.sort(scores[is_true]), worth)[1]:
            found |= {"measure": "expected calibration error", "value": error.value, "interval": list(error.interval)}
    return found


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
