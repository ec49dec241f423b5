"""The one judge: from the three models' probabilities on the test rows to the verdict, and to what ships.

`verdict` in verdict.py decides each target. For several labels, summed_verdict.py makes one verdict of theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.groups.engine.goal import Goal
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
from fairattn.runs.split_audit import audit_label, audit_split, class_values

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
    goal: Goal,
    records: Sequence[Record] | None,
    names: tuple[str, str],
    *,
    protected: Sequence[str] = (),
    protects_words: bool = False,
    has_run: bool = False,
    given: GivenGroups | None = None,
) -> Judgement:
    """`records` are the engine's for each target, or None for two finished models, of which none ships.

    `given` take the place of the test rows' own groups. Unless every row has one, the groups' figures are estimates.
    """
    targets, entries = targets_in(test.labels), list[dict[str, Any]]()
    request = Request(goal, names, protected, protects_words, has_run, given.answered if given else None)
    if given:
        test = replace(test, sensitive={} if given.is_partial else given.columns)
    for target, record in zip(targets, records or [NO_RECORD] * len(targets), strict=True):
        rows = TestRows.of(target, test, probabilities, classes, goal.positive)
        values, sizes = class_values(classes) if target.label is None else [0, 1], np.bincount(rows.labels, minlength=2)
        audits, estimate = _audits(test, target.label, rows, probabilities, values), None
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
    chances = {**probabilities, whole["shipped"]: by_label(probabilities, roles)}
    return Judgement(whole, roles, chances, {role: (each > 0.5).astype(int) for role, each in chances.items()})


def by_label(probabilities: Probabilities, roles: Sequence[str]) -> np.ndarray:
    """Those of a model that has each label from the model of that role."""
    return np.column_stack([probabilities[role][:, label] for label, role in enumerate(roles)])


def _audits(
    test: Split, label: int | None, rows: TestRows, probabilities: Probabilities, values: list[Any]
) -> dict[str, Any]:
    """By role. `values` are the classes as an audit names them. A label that no row has gets None."""
    audits: dict[str, Any] = {}
    for model, role in enumerate(ROLES):
        if label is None:
            positive = None if rows.positive is None else rows.class_names[rows.positive]
            audits[role] = audit_split(test, rows.predictions[model], rows.class_names, positive)
        else:
            audits[role] = audit_label(test, label, probabilities[role])
        if audits[role]:
            _add_areas(audits[role], rows, rows.scores(model), values)
    return audits


def _add_estimates(audits: dict[str, Any], estimates: Estimates, groups: Sequence[str], values: list[Any]) -> None:
    for model, audit in enumerate(audits.values()):
        audit |= estimated_fields(estimates, model, groups, values, audit)
        audit |= {name: tuple(map(asdict, audit[name])) for name in ("groups", "tpr_gaps")}


def _add_areas(audit: dict[str, Any], rows: TestRows, scores: np.ndarray, values: list[Any]) -> None:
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
