"""Accuracy and fairness of any model's predictions or scores, with 95% intervals."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError
from fairattn.metrics import cautions
from fairattn.metrics.comparison import (
    Comparison,
    Scores,
    as_fields,
    between_groups,
    counted,
    estimated_differences,
    estimated_fields,
)
from fairattn.metrics.figures import WORST_CLASS, WORST_GROUP
from fairattn.metrics.results import Audit, Bounded, LabelAudits, bounded
from fairattn.metrics.rows import Grouping, Outputs, Rows, read_rows
from fairattn.metrics.sampled.estimates import Estimates
from fairattn.metrics.sampled.outcomes import Sample
from fairattn.metrics.scores import area_difference
from fairattn.metrics.uncertainty.dependence import Dependence, worth_of_a_row
from fairattn.metrics.uncertainty.paired import ALL_FIGURES, paired_differences
from fairattn.support.columns import label_columns, label_states

DECISION_FIGURES = (*ALL_FIGURES, "tpr_gap_rms", "selection_rate_ratio")
SCORE_FIGURES = ("auc", "worst_group_auc", "worst_bpsn_auc", "worst_bnsp_auc", "calibration_error")


def audit_by_label(labels: dict[Any, np.ndarray], outputs: dict[str, Any], options: dict[str, Any]) -> LabelAudits:
    tables = {kind: label_columns(table, labels) or {} for kind, table in outputs.items() if table is not None}
    if flat := [kind for kind, table in tables.items() if not table]:
        raise FairattnError(
            f"y_true has {len(labels):,} columns, one for each label, and {flat[0]} has one. Pass it as many; "
            "from one-hot classes, take the argmax first."
        )
    audits = {}
    for name, column in labels.items():
        if options["label_threshold"] is None:
            label_states(column, name)
        given: dict[str, Any] = {kind: table[name] for kind, table in tables.items()}
        label_states(given.get("y_pred", column[:0]), name)
        audits[name] = audit_quietly(column, **given, **options, known_classes=[0, 1])
    return LabelAudits(audits)


def audit_quietly(
    y_true: Any, y_pred: Any = None, *, sensitive: Any, sample: Sample | None = None, **options: Any
) -> Audit:
    """Takes what `read_rows` does, and leaves the warnings in the result. Only a `sample` may have groups."""
    rows = read_rows(y_true, y_pred, sensitive, **options)
    if sample is None:
        return _counted(rows)
    sample = sample.on(rows.places)
    if sample.asked.all() and all((part.codes >= 0).all() for part in rows.groupings):
        return replace(_counted(rows), annotated_rows=len(rows.labels))
    return _estimated(rows, sample)


def _estimated(rows: Rows, sample: Sample) -> Audit:
    """What needs no groups is counted on every row."""
    grouping, *others = rows.groupings
    if others:
        raise FairattnError("From some rows, groups are compared in one way at a time. Name one with --sensitive.")
    outcomes, is_answered = rows.outcomes(), sample.asked & (grouping.codes >= 0)
    if not is_answered.any():
        raise FairattnError("None of the rows that are audited has a group. Give some of them one.")
    overall = _counted(replace(rows, groupings=[Grouping(None, np.full_like(grouping.codes, -1), [])]))

    # With the other model in the strata, a difference is that of the two models' own estimates.
    shared = outcomes.predictions[-1] >= 0
    mine = outcomes if shared.all() else replace(outcomes, predictions=outcomes.predictions[:1])
    estimates = Estimates(*sample.answers(grouping.codes, mine))
    fields = estimated_fields(estimates, 0, grouping.names, rows.classes, vars(overall))
    if overall.differences and len(outcomes.predictions) > 1 and is_answered[shared].any():
        if not shared.all():
            estimates = Estimates(*sample.on(shared).answers(grouping.codes[shared], outcomes.on(shared)))
        fields["differences"] = overall.differences | estimated_differences(estimates)
    warnings = list(cautions.marks_of_unknown(grouping.names))
    if "auc" in overall.intervals:
        warnings.append("The groups' AUCs and calibration need every row's group, and are left out.")
    return replace(overall, **fields).with_warnings(warnings)


def _counted(rows: Rows) -> Audit:
    labels, groupings, model = rows.labels, rows.groupings, rows.model
    outputs = ([] if part is None else [part] for part in (model.predictions, model.scores))
    dependence = Dependence.of(rows.units, labels, [part.codes for part in groupings], *outputs)
    scores = None
    if model.scores is not None and not np.isnan(model.scores).all():
        scores = Scores(model.scores, labels == rows.positive, dependence.overall_worth)

    def compared(grouping: Grouping, among: int) -> Comparison:
        worth = dependence.worth(grouping.codes, len(grouping.names))
        comparison = counted(rows, grouping, worth, among)
        if scores:
            scores.add_to(comparison, grouping, worth, among)
        return comparison

    overall = compared(Grouping(None, np.zeros_like(labels), ["all"]), 1)  # all rows as one group
    comparisons = [compared(grouping, len(groupings)) for grouping in groupings]
    names = DECISION_FIGURES + (() if model.scores is None else SCORE_FIGURES)
    figures = {name: overall.by_group.get(name, [None])[0] for name in names}
    fields = as_fields(figures | {WORST_CLASS: overall.figures.get(WORST_GROUP)})
    by_column = {str(part.title): _bounded(each.figures) for part, each in zip(groupings, comparisons, strict=True)}
    has_group = np.any([part.codes >= 0 for part in groupings], axis=0)
    left_out: dict[str, Any] = {
        "n_without_label": rows.without_label,
        "n_without_group": 0 if groupings[0].title is None else int((~has_group).sum()),
        "n_without_score": 0 if model.scores is None else int(np.isnan(model.scores).sum()),
        "n_without_against": 0 if rows.against is None else int((~rows.against.present()).sum()),
    }
    return Audit(
        **fields | between_groups(comparisons, fields) | left_out,
        n=len(labels),
        n_units=len(labels) if dependence.units is None else int(dependence.units.max()) + 1,
        unanswered=rows.unanswered,
        positive=None if rows.positive is None else rows.classes[rows.positive],
        threshold=model.threshold,
        classes=tuple(overall.cells(0)),
        by_column=by_column if len(groupings) > 1 else None,
        differences=None if rows.against is None else _differences(rows, rows.against),
        warnings=(
            *rows.warnings,
            *cautions.about_the_rows(rows, figures.get("auc"), left_out),
            *cautions.marks_of_unknown(*(part.names for part in groupings)),
            *cautions.thin_groups(comparisons, int(np.count_nonzero(overall.sizes))),
        ),
    )


def _bounded(figures: dict[str, Any]) -> dict[str, Bounded | None]:
    return {name: bounded(figure) for name, figure in figures.items()}


def _differences(rows: Rows, against: Outputs) -> dict[str, Bounded | None]:
    shared = against.present()
    labels, mine, theirs = rows.labels[shared], rows.model.on(shared), against.on(shared)
    units = None if rows.units is None else rows.units[shared]
    differences: dict[str, Any] = dict.fromkeys(ALL_FIGURES)
    if shared.any() and mine.predictions is not None and theirs.predictions is not None:
        groups = np.array([part.codes[shared] for part in rows.groupings])
        sides = ({0: mine.predictions}, {0: theirs.predictions})
        differences |= paired_differences(
            labels, groups, *sides, len(rows.classes), rows.positive, figures=ALL_FIGURES, units=units
        )
    if mine.scores is not None and theirs.scores is not None:
        scored = ~np.isnan(mine.scores) & ~np.isnan(theirs.scores)
        pair = [mine.scores[scored], theirs.scores[scored]]
        change = (pd.Series(pair[0]).rank() - pd.Series(pair[1]).rank()).to_numpy()
        worth = worth_of_a_row(None if units is None else units[scored], labels[scored], (), [*pair, change])
        differences["auc"] = area_difference(labels[scored] == rows.positive, pair[0], pair[1], worth)
    return _bounded(differences)
