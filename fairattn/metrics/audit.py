"""Accuracy and fairness of any model's predictions or scores, with 95% intervals."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError
from fairattn.metrics import cautions
from fairattn.metrics.auc import Ranking, area_difference
from fairattn.metrics.calibration import Bands
from fairattn.metrics.comparison import Comparison
from fairattn.metrics.figures import worst_of
from fairattn.metrics.results import Audit, Bounded, LabelAudits
from fairattn.metrics.rows import Grouping, Outputs, Rows, read_rows
from fairattn.metrics.sampled.audit import estimated_differences, estimated_fields, lifts_in
from fairattn.metrics.sampled.estimates import Estimates
from fairattn.metrics.sampled.outcomes import Outcomes, Sample
from fairattn.metrics.uncertainty.dependence import Dependence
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
    if rows.model.predictions is None:
        raise FairattnError("These scores are no probabilities. Say with --threshold from which a row is positive.")
    if not (sample.asked & (grouping.codes >= 0)).any():
        raise FairattnError("None of the rows that are audited has a group. Give some of them one.")
    overall = _counted(replace(rows, groupings=[Grouping(None, np.full_like(grouping.codes, -1), [])]))

    def estimates(*models: np.ndarray) -> Estimates:
        shared = np.all(np.array(models) >= 0, axis=0)
        outcomes = Outcomes(rows.labels, np.array(models), len(rows.classes), rows.positive, rows.units, lifts_in(rows))
        return Estimates(*sample.on(shared).answers(grouping.codes[shared], outcomes.on(shared)))

    # With the other model in the strata, a difference is that of the two models' own estimates.
    theirs = None if rows.against is None else rows.against.predictions
    is_paired = theirs is not None and bool((theirs >= 0).all())
    mine = estimates(rows.model.predictions, *([theirs] if theirs is not None and is_paired else []))
    fields = estimated_fields(mine, 0, grouping.names, rows.classes)
    fields["intervals"] = overall.intervals | fields["intervals"]
    if overall.differences and theirs is not None and (sample.asked & (grouping.codes >= 0) & (theirs >= 0)).any():
        paired = mine if is_paired else estimates(rows.model.predictions, theirs)
        fields["differences"] = overall.differences | estimated_differences(paired)
    warnings = [*overall.warnings, *cautions.marks_of_unknown([grouping])]
    warnings += ["The groups' AUCs and calibration need every row's group, and are left out."] * (
        "auc" in overall.intervals
    )
    return replace(overall, **fields, warnings=tuple(warnings))


def _counted(rows: Rows) -> Audit:
    labels, classes, groupings, model = rows.labels, rows.classes, rows.groupings, rows.model
    outputs = ([] if part is None else [part] for part in (model.predictions, model.scores))
    dependence = Dependence.of(rows.units, labels, [part.codes for part in groupings], *outputs)

    def compared(grouping: Grouping, among: int) -> Comparison:
        return Comparison(rows, grouping, dependence.worth(grouping.codes, len(grouping.names)), among)

    overall = compared(Grouping(None, np.zeros_like(labels), ["all"]), 1)  # all rows as one group
    comparisons = [compared(grouping, len(groupings)) for grouping in groupings]
    figures: dict[str, Any] = dict.fromkeys(DECISION_FIGURES + (() if model.scores is None else SCORE_FIGURES))
    if model.scores is not None and not np.isnan(model.scores).all():
        ranking = Ranking(model.scores, labels == rows.positive)
        bands = Bands(model.scores[~np.isnan(model.scores)].astype(float))
        for comparison in (overall, *comparisons):
            comparison.add_scores(ranking, bands, overall.worth[0])
    figures |= {name: estimate for name, (estimate,) in overall.estimates.items() if name in figures}
    figures["worst_class_accuracy"] = overall.figures.get("worst_group_accuracy")
    figures |= {name: worst_of(name, [part.figures[name] for part in comparisons]) for name in overall.figures}
    by_column = {str(part.grouping.title): _bounded(part.figures) for part in comparisons}

    has_group = np.any([part.codes >= 0 for part in groupings], axis=0)
    left_out: dict[str, Any] = {
        "n_without_label": rows.without_label,
        "n_without_group": 0 if groupings[0].title is None else int((~has_group).sum()),
        "n_without_score": 0 if model.scores is None else int(np.isnan(model.scores).sum()),
        "n_without_against": 0 if rows.against is None else int((~rows.against.present()).sum()),
    }
    return Audit(
        **{name: figure and figure.value for name, figure in figures.items()},
        tpr_gaps=tuple(gap for part in comparisons for gap in part.class_gaps),
        n=len(labels),
        n_units=len(labels) if dependence.units is None else int(dependence.units.max()) + 1,
        unanswered=rows.unanswered,
        positive=None if rows.positive is None else classes[rows.positive],
        threshold=model.threshold,
        groups=tuple(group for part in comparisons for group in part.groups()),
        classes=next(overall.groups()).classes,
        intervals={name: figure and figure.interval for name, figure in figures.items()},
        by_column=by_column if len(groupings) > 1 else None,
        differences=None if rows.against is None else _differences(rows, rows.against),
        **left_out,
        warnings=(
            *rows.warnings,
            *cautions.stray_classes(overall.counts, classes),
            *cautions.reversed_scores(figures.get("auc")),
            *cautions.rows_left_out(*left_out.values()),
            *cautions.gaps_in_columns(groupings, left_out["n_without_group"]),
            *cautions.marks_of_unknown(groupings),
            *cautions.thin_groups(comparisons, classes, overall.counts),
        ),
    )


def _bounded(figures: dict[str, Any]) -> dict[str, Bounded | None]:
    return {name: figure and astuple(figure) for name, figure in figures.items()}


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
        known = (None if units is None else units[scored], labels[scored], [np.zeros_like(labels[scored])])
        worth = Dependence.of(*known, (), [*pair, change]).overall_worth
        differences["auc"] = area_difference(labels[scored] == rows.positive, pair[0], pair[1], worth)
    return _bounded(differences)
