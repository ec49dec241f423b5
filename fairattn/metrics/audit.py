"""Accuracy and fairness of any model's predictions or scores, with 95% intervals and warnings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError, listing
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
from fairattn.metrics.intervals import Estimate
from fairattn.metrics.results import Audit, Bounded, bounded
from fairattn.metrics.rows import Grouping, Outputs, Rows, read_rows
from fairattn.metrics.sampled.estimates import Estimates
from fairattn.metrics.sampled.outcomes import Sample
from fairattn.metrics.scores import area_difference
from fairattn.metrics.uncertainty.dependence import Dependence, worth_of_a_row
from fairattn.metrics.uncertainty.paired import ALL_FIGURES, paired_differences
from fairattn.support.columns import is_blank_mark

DECISION_FIGURES = (*ALL_FIGURES, "tpr_gap_rms", "selection_rate_ratio")
SCORE_FIGURES = ("auc", "worst_group_auc", "worst_bpsn_auc", "worst_bnsp_auc", "calibration_error")
TINY_CELL = 30
_LEFT_OUT = {
    "n_without_label": "have no label or no prediction and are in no figure.",
    "n_without_group": "have no group. They count only in accuracy and worst-class accuracy.",
    "n_without_score": "have no score, and are in no AUC or calibration.",
    "n_without_against": "have no prediction from the other model, and are in no difference.",
}


def audit_quietly(y_true: Any, y_pred: Any = None, *, sample: Sample | None = None, **options: Any) -> Audit:
    """Takes what `read_rows` does, and leaves the warnings in the result. Only a `sample` may have groups."""
    rows = read_rows(y_true, y_pred, **options)
    if sample is None:
        return _counted(rows)
    sample = sample.on(rows.places)
    if sample.asked.all() and all((part.codes >= 0).all() for part in rows.groupings):
        return replace(_counted(rows), annotated_rows=len(rows.labels)).with_warnings(sample.warnings)
    return _estimated(rows, sample).with_warnings(sample.warnings)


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
    warnings = list(marks_of_unknown(grouping.names))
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
            *_about_the_rows(rows, figures.get("auc"), left_out),
            *marks_of_unknown(*(part.names for part in groupings)),
            *_thin_groups(comparisons, int(np.count_nonzero(overall.sizes))),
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


def _about_the_rows(rows: Rows, auc: Estimate | None, left_out: Mapping[str, int]) -> Iterator[str]:
    """`left_out` are by the fields of `Audit`."""
    if strays := _stray_classes(rows):
        yield (
            f"{listing(strays, 6)} is unlike the other labels, and counts as a class of its own. If it is a typing "
            "error, a total or a mark for a missing value, correct or empty those cells."
        )
    if auc and auc.high < 0.5:
        yield (
            "Positive rows get the lower scores. If the scores speak for the other class, name it as the positive one."
        )
    yield from (f"{count:,} rows {_LEFT_OUT[name]}" for name, count in left_out.items() if count)
    # With `each`, a row may have a group in one column and none in another.
    counts = {part.title: int((part.codes < 0).sum()) - left_out["n_without_group"] for part in rows.groupings}
    if len(counts) > 1 and (listed := [f"{title}: {count:,}" for title, count in counts.items() if count]):
        yield f"Some rows lack a value in one sensitive column, and are in none of its groups: {listing(listed, 30)}."


def _stray_classes(rows: Rows) -> list[object]:
    """One such cell makes two classes three, and so changes what every gap means."""
    if len(rows.classes) <= 2:
        return []
    sides = (side for side in (rows.labels, rows.model.predictions) if side is not None)
    sizes = np.max([np.bincount(side, minlength=len(rows.classes)) for side in sides], axis=0)
    is_word = np.array([isinstance(name, str) for name in rows.classes])
    is_odd = is_word if sizes[is_word].sum() < sizes[~is_word].sum() else (sizes == 1) & (np.median(sizes) >= 10)
    return [rows.classes[place] for place in np.flatnonzero(is_odd & (sizes > 0))]


def marks_of_unknown(*groupings: Sequence[str]) -> Iterator[str]:
    """From their groups' names. NA can be a region and -1 a sex, so it stays a group until the user says otherwise."""
    parts = {part for names in groupings if names[2:] for name in names for part in name.split(", ")}
    if marks := sorted(part for part in parts if is_blank_mark(part.rpartition("=")[2])):
        yield (
            f"{listing(marks, 6)} counts as a group, and is in every gap. If it stands for an unknown group, leave it "
            f"out with --unknown={marks[0].rpartition('=')[2]} in `audit`, data.unknown in a run, or None in Python."
        )


def _thin_groups(comparisons: Sequence[Comparison], classes_with_rows: int) -> Iterator[str]:
    tiny, lacking = [], []
    for part in comparisons:
        present = [(name, cases) for name, cases in zip(part.names, part.sizes, strict=True) if cases.any()]
        if len(present) == 1:
            yield f"Every row is in the group {present[0][0]!r}, so gaps between groups are undefined."
        for name, cases in present:
            few = np.flatnonzero((cases > 0) & (cases < TINY_CELL)).tolist()
            tiny += [f"{name} with label {part.classes[label]}: {cases[label]}" for label in few]
        lacking += [name for name, cases in present if np.count_nonzero(cases) < classes_with_rows]
    if tiny:
        yield f"Tiny groups, with fewer than {TINY_CELL} rows of a class: {listing(tiny, 6)}. Go by the intervals."
    if lacking:
        names = listing(lacking, 6)
        yield f"Some class has no rows in {names}. Rates without cases are undefined and left out of gaps."
