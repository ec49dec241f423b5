"""`audit`: accuracy and fairness of any model's predictions or scores, with 95% intervals."""

from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError, warn
from fairattn.metrics import cautions
from fairattn.metrics.auc import Ranking, area_difference
from fairattn.metrics.calibration import Bands
from fairattn.metrics.comparison import Comparison
from fairattn.metrics.figures import worst_of
from fairattn.metrics.results import Audit, Bounded, LabelAudits
from fairattn.metrics.rows import Grouping, Outputs, Rows, read_rows
from fairattn.metrics.uncertainty.dependence import Dependence
from fairattn.metrics.uncertainty.paired import ALL_FIGURES, paired_differences
from fairattn.support.columns import check_one_index, label_columns, label_states

DECISION_FIGURES = (*ALL_FIGURES, "tpr_gap_rms", "selection_rate_ratio")
SCORE_FIGURES = ("auc", "worst_group_auc", "worst_bpsn_auc", "worst_bnsp_auc", "calibration_error")


def audit(
    y_true: Any,
    y_pred: Any = None,
    *,
    sensitive: Any,
    positive: Any = None,
    scores: Any = None,
    threshold: float | None = None,
    label_threshold: float | None = None,
    against: Any = None,
    each: bool = False,
    classes: Any = None,
    units: Any = None,
) -> Any:
    """Compare predictions or scores with labels, overall and between groups.

    Parameters
    ----------
    y_true, y_pred : array-like
        Each row's true and predicted class, written the same way. None, NaN and "" are missing. For several labels to a
        row, they, `scores` and `against` are tables with a column for each label, of 0 and 1 where they are decisions.
    sensitive : array-like, dict, data frame or None
        One column, or several, whose combinations are the groups. Cells that are lists are overlapping groups.
    positive : optional
        The positive class, unless it is 1 or true. With more than two classes and none, a gap is the largest over
        each class against the rest.
    scores : array-like, optional
        Numbers that are higher for the positive class. They add the AUCs and calibration.
    threshold : float, optional
        In place of `y_pred`: a row is predicted positive from this score on. It is 0.5 for scores within 0 and 1.
    label_threshold : float, optional
        For labels that are shares of annotators: a row is positive from this share on. Sensitive columns of shares
        are cut there too.
    against : array-like, optional
        Another model's predictions for the same rows or, beside `scores`, its scores. It adds `differences`.
    each : bool
        Take the sensitive columns one at a time instead of crossing them. A figure is then that of the worst column.
    classes : sequence, optional
        Every class. Needed only where labels and predictions differ so much that they look like two codings.
    units : array-like, optional
        The person or thing that each row is of, where one has several rows. The intervals then count units.

    Returns
    -------
    Audit
        Frozen, with the figures as fractions, their `intervals`, the `groups` and `to_dict()`. For several labels, an
        object whose `labels` has such an audit for each.

    Examples
    --------
    >>> from fairattn import audit
    >>> labels, sex = [1, 0, 1, 0] * 50, ["f", "f", "m", "m"] * 50
    >>> audit(labels, [1, 0, 0, 0] * 50, sensitive=sex).equal_opportunity
    1.0
    >>> result = audit(labels, scores=[9, 2, 4, 1] * 50, threshold=5, sensitive=sex, against=labels)
    >>> result.auc, result.groups[1].false_negative_rate, result.differences["accuracy"][0]
    (1.0, 1.0, -0.25)
    """
    outputs = {"y_pred": y_pred, "scores": scores, "against": against}
    options = {"sensitive": sensitive, "positive": positive, "each": each, "classes": classes, "units": units}
    options |= {"threshold": threshold, "label_threshold": label_threshold}
    result: Audit | LabelAudits
    if labels := label_columns(y_true):
        check_one_index(y_true, *outputs.values(), sensitive, units)
        result = _by_label(labels, outputs, options)
    else:
        result = audit_quietly(y_true, **outputs, **options)
    for message in result.warnings:
        warn(message)
    return result


def _by_label(labels: dict[Any, np.ndarray], outputs: dict[str, Any], options: dict[str, Any]) -> LabelAudits:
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
        given = {kind: table[name] for kind, table in tables.items()}
        label_states(given.get("y_pred", column[:0]), name)
        audits[name] = audit_quietly(column, **given, **options | {"known_classes": [0, 1]})
    return LabelAudits(audits)


def audit_quietly(y_true: Any, y_pred: Any = None, *, sensitive: Any, **options: Any) -> Audit:
    """Takes what `read_rows` does, and leaves the warnings in the result."""
    rows = read_rows(y_true, y_pred, sensitive, **options)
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
