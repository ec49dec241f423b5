"""`audit` in Python: accuracy and fairness of any model's predictions or scores, with 95% intervals."""

from typing import Any

import pandas as pd

from fairattn.errors import FairattnError, warn
from fairattn.metrics.audit import audit_by_label, audit_quietly
from fairattn.metrics.results import Audit, LabelAudits
from fairattn.support.columns import as_column, check_one_index, label_columns


def audit(
    y_true: Any,
    y_pred: Any = None,
    *,
    sensitive: Any = None,
    positive: Any = None,
    scores: Any = None,
    threshold: float | None = None,
    label_threshold: float | None = None,
    against: Any = None,
    each: bool = False,
    classes: Any = None,
    units: Any = None,
    groups: Any = None,
    ids: Any = None,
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
    groups : path or data frame, optional
        In place of `sensitive`, the groups of some rows: a filled sheet from `annotate`, or a table of `id` and group
        columns. The figures between groups are then estimates. Names in `sensitive` choose among its columns.
    ids : array-like, optional
        With `groups`, each row's ID. Not needed where the index of `y_true` is named "id", or the table had no IDs.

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
    options |= {"threshold": threshold, "label_threshold": label_threshold, "reads_lists": True}
    labels, warnings = label_columns(y_true), tuple[str, ...]()
    if groups is not None:
        from fairattn.workflows.annotation.given_groups import groups_of_arrays

        columns = list(labels.values()) if labels else [as_column(y_true, "y_true")]
        given = groups_of_arrays(groups, _ids(y_true, ids), columns, sensitive)
        options, warnings = options | {"sensitive": given.columns, "sample": given.sample}, given.warnings
    elif ids is not None:
        raise FairattnError("The IDs only serve to find the rows of groups=. Pass that too, or leave ids= out.")
    result: Audit | LabelAudits
    if labels:
        check_one_index(y_true, *outputs.values(), sensitive, units)
        result = audit_by_label(labels, outputs, options)
        result = LabelAudits({name: each.with_warnings(warnings) for name, each in result.labels.items()})
    else:
        result = audit_quietly(y_true, **outputs, **options).with_warnings(warnings)
    for message in result.warnings:
        warn(message)
    return result


def _ids(y_true: Any, ids: Any) -> Any:
    if ids is None:
        return y_true.index if isinstance(y_true, pd.Series | pd.DataFrame) and y_true.index.name == "id" else None
    check_one_index(y_true, ids)
    return as_column(ids, "ids")
