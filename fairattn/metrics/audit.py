"""`audit`: accuracy and fairness of any model's predictions, with 95% intervals."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fairattn.errors import FairattnError, listing, warn
from fairattn.metrics.columns import MAX_CLASSES, as_column, encode, encode_groups, sensitive_columns
from fairattn.metrics.figures import Counts, class_gaps, group_figures, root_mean_square
from fairattn.metrics.intervals import Estimate, Interval, lowest_rate, rate_bounds, rate_gap

TINY_CELL = 30


@dataclass(frozen=True)
class Cell:
    """The rows of one class, within a group or overall. Its interval holds for it alone."""

    label: Any
    n: int
    accuracy: float
    interval: Interval


@dataclass(frozen=True)
class Group:
    """The three rates are for the positive class, and None where there is none or they have no cases."""

    name: str
    n: int
    accuracy: float
    positive_rate: float | None
    true_positive_rate: float | None
    false_positive_rate: float | None
    classes: tuple[Cell, ...]


@dataclass(frozen=True)
class ClassGap:
    """The true-positive rate of one class in the group where it is highest, minus that where it is lowest."""

    label: Any
    gap: float
    interval: Interval
    highest: str
    lowest: str


@dataclass(frozen=True)
class Audit:
    accuracy: float
    worst_class_accuracy: float
    worst_group_accuracy: float | None
    demographic_parity: float | None
    equal_opportunity: float | None
    equalized_odds: float | None
    equalized_odds_max: float | None
    accuracy_gap: float | None
    tpr_gap_rms: float | None
    tpr_gaps: tuple[ClassGap, ...]  # of the classes that occur in two groups or more
    n: int
    positive: Any
    groups: tuple[Group, ...]
    classes: tuple[Cell, ...]
    intervals: dict[str, Interval | None]
    n_without_label: int  # lacking a label or a prediction; in no figure
    n_without_group: int  # in accuracy and worst-class accuracy only
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def audit(y_true: Any, y_pred: Any, *, sensitive: Any, positive: Any = None) -> Audit:
    """Compare predictions with labels, overall and between groups.

    `sensitive` is one column, several (a dict, a data frame or rows of values), whose combinations are the groups, or
    None. With more than two classes and no `positive`, a gap is the largest over each class against the rest.
    """
    result = audit_quietly(y_true, y_pred, sensitive=sensitive, positive=positive)
    for message in result.warnings:
        warn(message)
    return result


def audit_quietly(y_true: Any, y_pred: Any, *, sensitive: Any, positive: Any = None, known_classes: Any = ()) -> Audit:
    """`known_classes` are a model's, some of which a small test split may lack."""
    labels, predictions, classes = _encode_classes(y_true, y_pred, known_classes)
    columns = {} if sensitive is None else sensitive_columns(sensitive)
    groups, names = encode_groups(columns, len(labels))
    complete = (labels >= 0) & (predictions >= 0)
    if not complete.any():
        raise FairattnError(
            "No row has both a label and a prediction, so there is nothing to audit. Check the columns."
        )
    labels, predictions, groups = labels[complete], predictions[complete], groups[complete]
    chosen = _positive_class(classes, positive, needed=bool(names))
    if chosen == len(classes):
        classes = [*classes, 1]

    overall = Counts.of(labels, predictions, np.zeros_like(labels), (1, len(classes)))
    counts = Counts.of(labels, predictions, groups, (len(names), len(classes)))
    gaps = class_gaps(counts)
    figures: dict[str, Any] = {
        "accuracy": lowest_rate(overall.correct.sum(1), overall.sizes),
        "worst_class_accuracy": lowest_rate(overall.correct, overall.cases),
        **group_figures(counts, list(range(len(classes))) if chosen is None else [chosen]),
        "accuracy_gap": rate_gap(counts.correct.sum(1), counts.sizes, len(names)),
        "tpr_gap_rms": root_mean_square(gaps),
    }
    described = tuple(_group(counts, row, name, classes, chosen) for row, name in enumerate(names) if counts.sizes[row])
    without_label, without_group = int((~complete).sum()), int((groups < 0).sum()) if columns else 0
    return Audit(
        **{name: figure and figure.value for name, figure in figures.items()},
        tpr_gaps=tuple(_class_gap(counts, place, gap, classes, names) for place, gap in enumerate(gaps) if gap),
        n=len(labels),
        positive=None if chosen is None else classes[chosen],
        groups=described,
        classes=_cells(overall, 0, classes),
        intervals={name: figure and figure.interval for name, figure in figures.items()},
        n_without_label=without_label,
        n_without_group=without_group,
        warnings=(
            *_stray_classes(overall, classes),
            *_warnings(described, int((overall.cases > 0).sum()), without_label, without_group),
        ),
    )


def _encode_classes(y_true: Any, y_pred: Any, known: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    true, predicted = as_column(y_true, "y_true"), as_column(y_pred, "y_pred")
    if len(true) != len(predicted):
        raise FairattnError(
            f"There are {len(true):,} labels and {len(predicted):,} predictions. Pass one of each a row."
        )
    (labels, predictions, _), classes = encode(true, predicted, as_column(known, "classes"))
    if len(known):
        return labels, predictions, classes
    if len(classes) > MAX_CLASSES:
        raise FairattnError(
            f"Labels and predictions hold {len(classes):,} different values, and the limit is {MAX_CLASSES:,} classes. "
            "Pass classes, not IDs or scores."
        )
    in_labels, in_predictions = ({classes[c] for c in np.unique(part) if c >= 0} for part in (labels, predictions))
    if scores := sorted(value for value in in_predictions - in_labels if isinstance(value, float)):
        raise FairattnError(
            f"The predictions hold scores such as {listing(scores[:3])}. Turn them into classes with a threshold first."
        )
    if in_labels and in_predictions and len(classes) > 2 and not in_labels & in_predictions:
        raise FairattnError(
            f"The labels ({[c for c in classes if c in in_labels][:4]}) and the predictions "
            f"({[c for c in classes if c in in_predictions][:4]}) share no class. Write both the same way."
        )
    return labels, predictions, classes


def _positive_class(classes: list[Any], positive: Any, needed: bool) -> int | None:
    """Its place in `classes`. One past the end stands for a class 1 that never occurs."""
    if positive is not None and positive in classes:
        return classes.index(positive)
    if classes == [0] and positive in (None, 1):
        return 1
    if positive is not None:
        raise FairattnError(
            f"The positive class {positive!r} is not among the classes. Choose from {listing(classes)}."
        )
    if len(classes) > 2:
        return None
    spelled = [str(value).casefold() for value in classes]
    for one, others in (("1", {"0", "-1"}), ("true", {"false"})):
        if one in spelled and set(spelled) <= {one, *others}:
            return spelled.index(one)
    if not needed:
        return None
    raise FairattnError(
        f"Equal opportunity depends on which class is positive, and the classes are {listing(classes)}. "
        "Name one with positive= (on the command line, --positive)."
    )


def _cells(counts: Counts, row: int, classes: list[Any]) -> tuple[Cell, ...]:
    present = np.flatnonzero(counts.cases[row])
    cases, correct = counts.cases[row, present], counts.correct[row, present]
    return tuple(
        Cell(classes[label], int(n), float(hits / n), (float(low), float(high)))
        for label, n, hits, low, high in zip(present, cases, correct, *rate_bounds(correct, cases), strict=True)
    )


def _group(counts: Counts, row: int, name: str, classes: list[Any], positive: int | None) -> Group:
    size = int(counts.cases[row].sum())
    rates: list[float | None] = [None, None, None]
    if positive is not None:
        predicted, correct, cases = (int(c[row, positive]) for c in (counts.predicted, counts.correct, counts.cases))
        pairs = ((predicted, size), (correct, cases), (predicted - correct, size - cases))
        rates = [hits / total if total else None for hits, total in pairs]
    accuracy = float(counts.correct[row].sum() / size)
    return Group(name, size, accuracy, rates[0], rates[1], rates[2], _cells(counts, row, classes))


def _class_gap(counts: Counts, place: int, gap: Estimate, classes: list[Any], names: list[str]) -> ClassGap:
    present = np.flatnonzero(counts.cases[:, place])
    order = present[np.argsort(counts.correct[present, place] / counts.cases[present, place], kind="stable")]
    return ClassGap(classes[place], gap.value, gap.interval, names[order[-1]], names[order[0]])


def _stray_classes(overall: Counts, classes: list[Any]) -> list[str]:
    """One such cell makes two classes three, and so changes what every gap means."""
    rows = np.maximum(overall.cases[0], overall.predicted[0])
    is_word = np.array([isinstance(name, str) for name in classes])
    is_odd = is_word if rows[is_word].sum() < rows[~is_word].sum() else (rows == 1) & (np.median(rows) >= 10)
    if len(classes) <= 2 or not (stray := [classes[place] for place in np.flatnonzero(is_odd & (rows > 0))]):
        return []
    return [
        f"{listing(stray, 6)} is unlike the other labels, and counts as a class of its own. If it is a typing error, "
        "a total or a mark for a missing value, correct or empty those cells."
    ]


def _warnings(groups: tuple[Group, ...], classes: int, without_label: int, without_group: int) -> list[str]:
    messages = []
    if without_label:
        messages.append(f"{without_label:,} rows have no label or no prediction and are in no figure.")
    if without_group:
        messages.append(f"{without_group:,} rows have no group. They count only in accuracy and worst-class accuracy.")
    if len(groups) == 1:
        messages.append(f"Every row is in the group {groups[0].name!r}, so gaps between groups are undefined.")
    tiny = [f"{g.name} with label {c.label}: {c.n}" for g in groups for c in g.classes if c.n < TINY_CELL]
    if tiny:
        messages.append(
            f"Tiny groups, with fewer than {TINY_CELL} rows of a class: {listing(tiny, 6)}. Go by the intervals."
        )
    if lacking := [group.name for group in groups if len(group.classes) < classes]:
        messages.append(
            f"Some class has no rows in {listing(lacking, 6)}. Rates without cases are undefined and left out of gaps."
        )
    return messages
