"""The one judge: from the three models' probabilities on the test rows to the verdict, and to what ships.

`verdict` in verdict.py decides each target. For several labels, summed_verdict.py makes one verdict of theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.groups.engine.head import Record
from fairattn.groups.targets import targets_in
from fairattn.metrics.comparison import estimated_fields
from fairattn.metrics.figures import WORST_CLASS
from fairattn.metrics.results import bounded
from fairattn.metrics.sampled.estimates import Estimates
from fairattn.metrics.scores import area_of
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.metrics.uncertainty.small_cells import FEWEST_UNITS
from fairattn.pipeline.judge.few_labels import GivenGroups, estimated_comparison
from fairattn.pipeline.judge.request import Request
from fairattn.pipeline.judge.rows import CORRECTED, PLAIN, Probabilities, TestRows
from fairattn.pipeline.judge.summed_verdict import summed, too_rare
from fairattn.pipeline.judge.verdict import NO_RECORD, stray_classes, verdict
from fairattn.runs.folder import ROLES
from fairattn.runs.split_audit import audit_targets, class_values

THRESHOLDS = 41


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
    request: Request,
    records: Sequence[Record] | None,
    given: GivenGroups | None = None,
) -> Judgement:
    """`records` are the engine's for each target, or None for two finished models, of which none ships.

    `given` take the place of the test rows' own groups. Unless every row has one, the groups' figures are estimates.
    """
    goal, targets, entries = request.goal, targets_in(test.labels), list[dict[str, Any]]()
    if given:
        request = replace(request, annotated_rows=given.answered)
        test = replace(test, sensitive={} if given.is_partial else given.columns)
    positive = None if goal.positive is None or test.labels.ndim == 2 else classes[goal.positive]
    by_role = {role: audit_targets(test, probabilities[role], classes, positive) for role in ROLES}
    for target, record in zip(targets, records or [NO_RECORD] * len(targets), strict=True):
        rows = TestRows.of(target, test, probabilities, classes, goal.positive)
        values, sizes = class_values(classes) if target.label is None else [0, 1], np.bincount(rows.labels, minlength=2)
        name, estimate = None if target.label is None else classes[target.label], None
        audits: dict[str, Any] = dict.fromkeys(ROLES)  # as they stay for a label that no row has
        for model, role in enumerate(ROLES if len(rows) else ()):
            audits[role] = _with_areas(by_role[role][name].to_dict(), rows, rows.scores(model), values)
        if target.label is not None and sizes.min() < FEWEST_UNITS:
            decided, shipped = too_rare(sizes, request, record)
        else:
            if given and given.is_partial:
                known, strays = target.rows(test.labels), stray_classes(rows.labels, record)
                rows = replace(rows, group_names=given.groups[1])
                estimate = estimated_comparison(rows, known, given, goal, strays, len(targets))
            if estimate and estimate.estimates:
                _add_estimates(audits, estimate.estimates, rows.group_names, values)
            decided, shipped = verdict(rows, request, record, estimate)
        point = decided.pop("operating_point", None)
        entry = audits | {"test": audits[shipped], "verdict": decided, "shipped": shipped, "operating_point": point}
        if target.label is None:
            entry["thresholds"] = _across_thresholds(rows, WORST_CLASS if estimate else decided["figure"])
        else:
            entry["positives"] = int(sizes[1])
        entries.append(entry)
    roles = [entry["shipped"] for entry in entries]
    if test.labels.ndim == 1:
        return Judgement(entries[0], roles, probabilities, dict(zip(ROLES, rows.predictions, strict=True)))
    whole = summed(dict(zip(classes, entries, strict=True)), len(test), request, ships=records is not None)
    chances = {**probabilities, whole["shipped"]: from_each_role(probabilities, roles)}
    return Judgement(whole, roles, chances, {role: (each > 0.5).astype(int) for role, each in chances.items()})


def from_each_role(probabilities: Probabilities, roles: Sequence[str]) -> np.ndarray:
    """Those of a model that has each label from the model of that role."""
    return np.column_stack([probabilities[role][:, label] for label, role in enumerate(roles)])


def _add_estimates(audits: dict[str, Any], estimates: Estimates, groups: Sequence[str], values: list[Any]) -> None:
    for model, audit in enumerate(audits.values()):
        audit |= estimated_fields(estimates, model, groups, values, audit)
        audit |= {name: tuple(map(asdict, audit[name])) for name in ("groups", "tpr_gaps")}


def _with_areas(audit: dict[str, Any], rows: TestRows, scores: np.ndarray, values: list[Any]) -> dict[str, Any]:
    """Gives each cell the AUC of its class against the rest, among the rows of its group or among all."""
    dependence = Dependence.of(rows.units, rows.labels, [rows.groups], (), [scores[np.arange(len(rows)), rows.labels]])
    worth = dependence.worth(rows.groups, len(rows.group_names))
    parts = [(audit, np.ones(len(rows), bool), dependence.overall_worth)]
    for group in audit["groups"]:
        code = rows.group_names.index(group["name"])
        parts.append((group, rows.groups == code, worth[code]))
    for part, members, worth_of_a_row in parts:
        for cell in part["classes"]:
            label = values.index(cell["label"])
            area = area_of(scores[members, label], rows.labels[members] == label)
            cell["auc"] = area and bounded(area.scaled(worth_of_a_row).estimate())
    return audit


def _across_thresholds(rows: TestRows, figure: str) -> dict[str, Any]:
    """The figure and accuracy as more rows are given the positive class, or else the rarest. It decides nothing."""
    rarest = rows.labels[np.bincount(rows.labels)[rows.labels].argmin()]  # in a tie, that of the first row
    moved = int(rarest) if rows.positive is None else rows.positive

    def point(predictions: np.ndarray) -> dict[str, float | None]:
        flagged, accuracy = float((predictions == moved).mean()), float((predictions == rows.labels).mean())
        value = replace(rows, predictions=predictions[None]).value(figure, 0)
        return {"flagged": flagged, "accuracy": accuracy, "figure": value}

    def curve(chances: np.ndarray) -> list[dict[str, float | None]]:
        others = np.where(np.arange(chances.shape[1]) == moved, -1, chances)
        lead, runner_up = chances[:, moved] / np.maximum(others.max(1), 1e-30), others.argmax(1)
        thresholds = np.quantile(lead, np.linspace(1, 0, THRESHOLDS + 2)[1:-1])
        return [point(np.where(lead > threshold, moved, runner_up)) for threshold in thresholds]

    return {
        "class": rows.class_names[moved],
        "figure": figure,
        "curves": {ROLES[model]: curve(rows.probabilities[model]) for model in (PLAIN, CORRECTED)},
        "points": dict(zip(ROLES, map(point, rows.predictions), strict=True)),
    }
