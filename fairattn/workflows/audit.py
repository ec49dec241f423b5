"""`audit`: the accuracy and fairness of any model's predictions, from arrays or a file, and the gate on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.errors import FairattnError, warn
from fairattn.metrics.audit import audit_quietly
from fairattn.metrics.requirements import DIFFERENCE, Requirement
from fairattn.metrics.results import Audit, LabelAudits
from fairattn.support.columns import check_one_index, label_columns, label_states
from fairattn.support.files import write_text
from fairattn.support.ownership import check_writable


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
    labels = label_columns(y_true)
    if groups is not None:
        from fairattn.workflows.annotation.given_groups import groups_of_arrays

        given = groups_of_arrays(groups, y_true, ids, sensitive)
        options |= {"sensitive": given.columns, "sample": given.sample}
    elif ids is not None:
        raise FairattnError("The IDs only serve to find the rows of groups=. Pass that too, or leave ids= out.")
    check_one_index(y_true, *outputs.values(), sensitive, units)
    result = _by_label(labels, outputs, options) if labels else audit_quietly(y_true, **outputs, **options)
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
        given: dict[str, Any] = {kind: table[name] for kind, table in tables.items()}
        label_states(given.get("y_pred", column[:0]), name)
        audits[name] = audit_quietly(column, **given, **options, known_classes=[0, 1])
    return LabelAudits(audits)


def audit_file(
    file: Path,
    groups: Path | None = None,
    require: Sequence[str] = (),
    require_interval: Sequence[str] = (),
    html: Path | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """The command. Its result also has the columns that were read, and the checks of the requirements."""
    from fairattn.workflows.audit_table import Flags, PredictionTable

    if not (flags.get("sensitive") or groups):
        raise FairattnError(
            "Name a column of groups with --sensitive. If the table has none, `fairattn annotate` chooses a few rows "
            "to label, and --groups takes their sheet."
        )
    limits = checked_limits(require, require_interval, html, flags.get("against") or None)
    table, audits = PredictionTable(file, Flags(**flags)), {}
    if groups is not None:
        from fairattn.workflows.annotation.given_groups import add_groups

        add_groups(table, groups)
    for label, columns in table.targets.items():
        arguments, kept, source = table.arguments(columns)
        figures = audit_quietly(**arguments, sample=table.sample and table.sample.on(kept))
        audits[label] = replace(figures, n_excluded=int((~kept).sum())), source
    result = with_checks(audits, limits)
    if html is not None:
        from fairattn.reports.audit_page import audit_page

        write_text(html, audit_page(result, file.name))
    return result


def checked_limits(
    on_values: Iterable[str], on_intervals: Iterable[str], html: Path | None, against: Any
) -> list[Requirement]:
    """Called before any work, so that a mistake costs none. `against` is None where no other model is given."""
    if html is not None:
        check_writable(html, "audit page", "--html")
    limits = [*map(Requirement.parse, on_values), *(Requirement.parse(text, on_interval=True) for text in on_intervals)]
    if against is None and (names := [limit.figure for limit in limits if limit.figure.startswith(DIFFERENCE)]):
        raise FairattnError(f"{names[0]} compares two models. Name the other with --against (in Python, against=).")
    return limits


def with_checks(audits: Mapping[str | None, tuple[Audit, Any]], limits: Sequence[Requirement]) -> dict[str, Any]:
    """`audits` are by label, or under None for a row's one class, each with its source. Every label must meet all."""
    for message in (messages := LabelAudits({name: audit for name, (audit, _) in audits.items()}).warnings):
        warn(message)
    labels = {
        name: audit.to_dict() | {"source": source, "requirements": [limit.check(audit) for limit in limits]}
        for name, (audit, source) in audits.items()
    }
    if None in labels:
        return labels[None]
    checks = [
        check | {"label": name, "requirement": f"{name}: {check['requirement']}"}
        for name, audit in labels.items()
        for check in audit["requirements"]
    ]
    return {"labels": labels, "requirements": checks, "warnings": messages}
