"""The one judge: from the three models' probabilities on the test rows to the verdict, and to what ships.

`verdict` in verdict.py decides each target. For several labels, summed_verdict.py makes one verdict of theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.targets import Target, targets_in
from fairattn.metrics.auc import area
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.metrics.uncertainty.small_cells import FEWEST_UNITS
from fairattn.pipeline.judge.comparison import WORST_CLASS, GroupComparison, TestRows
from fairattn.pipeline.judge.request import Request, not_kept
from fairattn.pipeline.judge.summed_verdict import summed, too_rare
from fairattn.pipeline.judge.verdict import verdict
from fairattn.runs.split_audit import audit_label, audit_split, class_values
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
    *,
    protected: Sequence[str] = (),
    protects_words: bool = False,
    has_run: bool = False,
    estimates: Sequence[GroupComparison | None] | None = None,
    annotated_rows: int | None = None,
) -> Judgement:
    """`records` and `estimates` have an entry for each target. The latter take the place of the test rows' groups."""
    request, entries = Request(names, protected, protects_words, has_run), list[dict[str, Any]]()
    test = replace(test, sensitive={}) if estimates else test
    for target, record, estimate in zip(
        targets_in(test.labels), records, estimates or [None] * len(records), strict=True
    ):
        rows, chances, audits = _as_classes(target, test, probabilities, classes, goal)
        predictions = {role: each.argmax(1) for role, each in chances.items()}
        sizes = np.bincount(rows.labels, minlength=2)
        if target.label is not None and sizes.min() < FEWEST_UNITS:
            shipped = "plain" if record.unchanged else "candidate"
            decided = too_rare(sizes, not_kept(request, goal, record, shipped))
        else:
            decided, shipped = verdict(rows, predictions, goal, request, record, chances, estimate, annotated_rows)
            if estimate:
                audits |= {role: _with_estimates(audits[role], each) for role, each in estimate.audits.items()}
        point = decided.pop("operating_point", None)
        entry = audits | {"test": audits[shipped], "verdict": decided, "shipped": shipped, "operating_point": point}
        if target.label is None:
            figure = WORST_CLASS if estimate else decided["figure"]
            entry["thresholds"] = _across_thresholds(rows, figure, chances, classes)
        else:
            entry["positives"] = int(sizes[1])
        entries.append(entry)
    roles = [entry["shipped"] for entry in entries]
    if test.labels.ndim == 1:
        return Judgement(
            entries[0], roles, probabilities, {role: each.argmax(1) for role, each in probabilities.items()}
        )
    whole = summed(dict(zip(classes, entries, strict=True)), len(test), goal, request, annotated_rows)
    return _of_several_labels(whole, roles, probabilities)


def _with_estimates(audit: dict[str, Any], estimated: Mapping[str, Any]) -> dict[str, Any]:
    return {**audit, **estimated, "intervals": audit["intervals"] | estimated.get("intervals", {})}


def by_label(probabilities: Probabilities, roles: Sequence[str]) -> np.ndarray:
    """Those of a model that has each label from the model of that role."""
    return np.column_stack([probabilities[role][:, label] for label, role in enumerate(roles)])


def _of_several_labels(record: dict[str, Any], roles: Sequence[str], probabilities: Probabilities) -> Judgement:
    """What ships may have each label from another model."""
    chances = {**probabilities, record["shipped"]: by_label(probabilities, roles)}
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
        test, classes = test.of_label(label), (f"not {classes[label]}", classes[label])
    groups, group_names = encode_groups(test.sensitive, len(test))
    rows = TestRows(test.labels, groups, len(classes), goal.positive, test.units, group_names, classes)
    for role, audit in audits.items():
        if audit:
            _add_areas(audit, rows, probabilities[role], class_values(classes) if label is None else [0, 1])
    return rows, probabilities, audits


def _add_areas(audit: dict[str, Any], rows: TestRows, probabilities: np.ndarray, classes: Sequence[Any]) -> None:
    """Gives each cell the AUC of its class against the rest, among the rows of its group or among all."""
    # Of two classes, the log odds keep the order of rows whose larger probability has rounded to 1.
    scores = np.log(probabilities.astype(float).clip(1e-300))
    scores = scores - scores[:, ::-1] if len(classes) == 2 else scores
    dependence = Dependence.of(
        rows.units, rows.labels, [rows.groups], (), [scores[np.arange(len(scores)), rows.labels]]
    )
    worth = dependence.worth(rows.groups, len(rows.group_names))
    parts = [(audit, np.ones(len(scores), bool), dependence.overall_worth)]
    for group in audit["groups"]:
        code = rows.group_names.index(group["name"])
        parts.append((group, rows.groups == code, worth[code]))
    for part, members, worth_of_a_row in parts:
        for cell in part["classes"]:
            code = classes.index(cell["label"])
            column, is_class = scores[members, code], rows.labels[members] == code
            measured = area(np.sort(column[is_class]), np.sort(column[~is_class]))
            cell["auc"] = measured and astuple(measured.scaled(worth_of_a_row).estimate())


def _across_thresholds(
    rows: TestRows, figure: str, probabilities: Mapping[str, np.ndarray], classes: tuple[str, ...]
) -> dict[str, Any]:
    """The figure and accuracy as more rows are given the positive class, or else the rarest. It decides nothing."""
    rarest = rows.labels[np.bincount(rows.labels)[rows.labels].argmin()]  # in a tie, that of the first row
    moved = int(rarest) if rows.positive is None else rows.positive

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
        "figure": figure,
        "curves": {name: curve(probabilities[name]) for name in ("plain", "candidate")},
        "points": {name: point(chances.argmax(1)) for name, chances in probabilities.items()},
    }
