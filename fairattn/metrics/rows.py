"""What a user passes to the audit, checked and turned into codes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError, listing
from fairattn.metrics.codings import check_coding, check_labels, check_not_confidences, check_one_scale, positive_class
from fairattn.metrics.sampled.outcomes import Outcomes, lifts_of
from fairattn.metrics.scores import are_probabilities
from fairattn.support.columns import (
    MISSING,
    as_column,
    as_numbers,
    check_cells,
    check_one_index,
    encode,
    encode_groups,
    memberships,
    sensitive_columns,
    unit_codes,
)
from fairattn.support.lists import listed_groups

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Grouping:
    """One way to divide the rows: a sensitive column, or several crossed."""

    title: str | None  # None where there is no sensitive column
    codes: np.ndarray
    names: list[str]


@dataclass
class Outputs:
    """One model's. Predictions are MISSING, and scores NaN, on rows that lack them."""

    predictions: np.ndarray | None = None
    scores: np.ndarray | None = None
    threshold: float | None = None  # where the predictions were made from the scores

    def present(self) -> np.ndarray:
        return self.predictions >= 0 if self.predictions is not None else ~np.isnan(np.asarray(self.scores))

    def on(self, rows: np.ndarray) -> "Outputs":
        predictions, scores = (None if part is None else part[rows] for part in (self.predictions, self.scores))
        return Outputs(predictions, scores, self.threshold)


@dataclass(frozen=True)
class Rows:
    """Those that have a label and the model's output."""

    labels: np.ndarray
    classes: list[Any]
    positive: int | None
    model: Outputs
    against: Outputs | None
    groupings: list[Grouping]
    units: np.ndarray | None
    without_label: int
    unanswered: dict[str, dict[str, int]]
    warnings: list[str]
    places: np.ndarray  # of these rows, among those that were given

    def outcomes(self) -> Outcomes:
        """With lifts where both models give every row a probability of one of two classes."""
        if self.model.predictions is None:
            raise FairattnError("These scores are no probabilities. Say with --threshold from which a row is positive.")
        sides, lifts = [side for side in (self.model, self.against) if side], None
        predictions = np.array([side.predictions for side in sides if side.predictions is not None])
        scores = np.array([side.scores for side in sides if side.scores is not None])
        if len(scores) == len(self.classes) == 2 and ((scores >= 0) & (scores <= 1)).all():
            lifts = lifts_of(self.labels, *np.where(self.labels == self.positive, scores, 1 - scores))
        return Outcomes(self.labels, predictions, len(self.classes), self.positive, self.units, lifts)


def read_rows(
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
    known_classes: Any = (),
    classes_elsewhere: Any = (),
    reads_lists: bool = False,
) -> Rows:
    """`known_classes` are a model's own, and end all checks of coding. `classes_elsewhere` label rows left out.

    With `reads_lists`, a group that is text may spell a list of groups, as it does after `pandas.read_csv`.
    """
    _check_arguments(y_pred, scores, threshold, label_threshold)
    given = {"predictions": y_pred, "scores": scores, "predictions in `against`": against}
    check_one_index(y_true, *given.values(), sensitive, units)
    warnings: list[str] = []
    true = as_column(y_true, "y_true") if label_threshold is None else _cut(y_true, label_threshold, "The labels")
    predicted = None if y_pred is None else as_column(y_pred, "y_pred")
    model = Outputs(scores=None if scores is None else as_numbers(scores, "The scores"))
    rival = None if against is None else as_column(against, "against")
    for name, column in zip(given, (predicted, model.scores, rival), strict=True):
        if column is not None and len(column) != len(true):
            raise FairattnError(f"There are {len(true):,} labels and {len(column):,} {name}. Pass one of each a row.")
    other = None if rival is None else Outputs()
    if other and scores is not None and looks_like_scores(rival, true):
        other.scores, rival = as_numbers(rival, "The scores in `against`"), None

    vouched = as_column(known_classes if classes is None else classes, "classes")
    columns = [true[:0] if column is None else column for column in (predicted, rival)]
    (labels, mine, theirs, known), names = encode(true, *columns, vouched)
    model.predictions = None if predicted is None else mine
    if other and rival is not None:
        other.predictions = theirs
    if classes is not None and (unlisted := [name for code, name in enumerate(names) if code not in known]):
        raise FairattnError(f"The rows hold {listing(unlisted)}, which the list of classes lacks. Add or correct them.")
    if not len(vouched):
        check_labels(labels, model.predictions, names)
        elsewhere = set(classes_elsewhere)
        known = np.flatnonzero([name in elsewhere for name in names])
        for side, title in ((model, "predictions"), (other, "other model's predictions")):
            if side and side.predictions is not None:
                warnings += check_coding(labels, side.predictions, names, known, title)

    complete = (labels >= 0) & model.present()
    groupings = _groupings(sensitive, len(labels), each, label_threshold, reads_lists, warnings)
    check_cells(sum(len(part.names) for part in groupings), len(names))
    if not complete.any():
        raise FairattnError(
            "No row has both a label and a prediction, so there is nothing to audit. Check the columns."
        )
    has_groups = any(part.names for part in groupings)
    chosen = positive_class(names, positive, needed=scores is not None or (has_groups and not len(known_classes)))
    names = [*names, 1] if chosen == len(names) else names
    if scores is not None:
        if chosen is None or (len(names) > 2 and (y_pred is None or (other and rival is None))):
            raise FairattnError(
                f"A score speaks for one class against one other, and the classes are {listing(names)}. Give "
                "predictions too and name the scores' class with --positive (positive=), or make two classes."
            )
        names = names if len(names) > 1 else [*names, 0 if names == [1] else f"not {names[0]}"]
        check_not_confidences(model.scores, model.predictions, chosen, threshold)
        cut = [side.scores for side in (model, other) if side and side.predictions is None]
        if threshold is not None:
            check_one_scale(cut, [(part.codes, part.names) for part in groupings])
        for side in filter(None, (model, other)):
            if side.predictions is None:
                warnings += _decide(side, threshold, chosen)
    lacking = {"prediction": ~model.present(), "against": None if other is None else ~other.present()}
    lacking["score"] = None if model.scores is None else np.isnan(model.scores)
    return Rows(
        labels[complete],
        names,
        chosen,
        model.on(complete),
        other and other.on(complete),
        [replace(part, codes=part.codes[complete]) for part in groupings],
        None if units is None else unit_codes(units, len(labels))[complete],
        int((~complete).sum()),
        {what: _by_group(groupings, rows & (labels >= 0)) for what, rows in lacking.items() if rows is not None},
        warnings,
        np.flatnonzero(complete),
    )


def _by_group(groupings: list[Grouping], rows: np.ndarray) -> dict[str, int]:
    by_name: dict[str, int] = {}
    for part in groupings:
        counts = np.bincount(part.codes[rows] + 1, minlength=len(part.names) + 1).tolist()
        by_name |= {name: count for name, count in zip(["no group", *part.names], counts, strict=True) if count}
    return by_name


def _check_arguments(y_pred: Any, scores: Any, threshold: Any, label_threshold: Any) -> None:
    if y_pred is None and scores is None:
        raise FairattnError("There is nothing to compare the labels with. Pass predictions, or scores=.")
    if threshold is not None and scores is None:
        raise FairattnError("A threshold needs scores to cut. Name them with --score (in Python, scores=).")
    if threshold is not None and y_pred is not None:
        raise FairattnError("Both the predictions and the threshold say which rows are positive. Leave one out.")
    for value in (threshold, label_threshold):
        if value is not None and not (isinstance(value, int | float | np.number) and np.isfinite(value)):
            raise FairattnError(f"A threshold must be a number, not {value!r}. Give one such as 0.5.")


def _reaches(numbers: np.ndarray, threshold: float) -> np.ndarray:
    # In the numbers' own precision: a float32 0.7 lies just below the float 0.7.
    return numbers >= numbers.dtype.type(threshold)


def _cut(values: Any, threshold: float, name: str) -> np.ndarray:
    numbers = as_numbers(values, name)
    return np.where(np.isnan(numbers), np.nan, _reaches(numbers, threshold))


def looks_like_scores(column: Any, labels: np.ndarray) -> bool:
    numbers = pd.to_numeric(pd.unique(column), errors="coerce").astype(float)
    numbers = numbers[~np.isnan(numbers)]
    return bool((numbers % 1 != 0).any()) or len(numbers) > max(2, pd.Series(labels).nunique())


def _decide(side: Outputs, threshold: float | None, positive: int) -> list[str]:
    """Give `side` the predictions that its scores make, and say what is odd about them."""
    scores = np.asarray(side.scores)
    if np.isnan(scores).all():
        return []
    span = f"{np.nanmin(scores):g} to {np.nanmax(scores):g}"
    if threshold is None and not are_probabilities(scores):
        return [
            f"The scores run from {span}, so they are not probabilities. Accuracy, rates and gaps are undefined "
            "until --threshold (in Python, threshold=) says from which score a row is positive."
        ]
    side.threshold = DEFAULT_THRESHOLD if threshold is None else float(threshold)
    is_positive = _reaches(scores, side.threshold)
    side.predictions = np.where(np.isnan(scores), MISSING, np.where(is_positive, positive, 1 - positive))
    if 0 < is_positive.sum() < side.present().sum():
        return []
    return [f"The scores run from {span}, so the threshold {side.threshold:g} gives every row the same prediction."]


def _are_shares(column: np.ndarray) -> bool:
    values = pd.Series(pd.unique(column)).dropna().tolist()
    return all(isinstance(v, int | float) and 0 <= v <= 1 for v in values) and any(0 < v < 1 for v in values)


def _with_lists(column: np.ndarray) -> np.ndarray:
    is_text = pd.api.types.infer_dtype(column) == "string"
    lists = listed_groups(np.where(pd.isna(column), np.array(None), column)) if is_text else None
    return column if lists is None else lists


def _groupings(
    sensitive: Any, rows: int, each: bool, label_threshold: float | None, reads_lists: bool, warnings: list[str]
) -> list[Grouping]:
    columns = {} if sensitive is None else sensitive_columns(sensitive)
    if reads_lists:
        columns = {title: _with_lists(column) for title, column in columns.items()}
    listed = {title: members for title, column in columns.items() if (members := memberships(title, column))}
    columns = {
        name: part for title, column in columns.items() for name, part in listed.get(title, {title: column}).items()
    }
    if listed and not each:
        warnings.append("Sensitive cells that are lists are overlapping groups, so each is taken on its own.")
    if shares := [name for name, column in columns.items() if column.dtype.kind in "fO" and _are_shares(column)]:
        subject = f"The sensitive column {listing(filter(None, shares)) or 'given'} holds shares"
        if label_threshold is None:
            warnings.append(f"{subject}, and each share is a group. Cut them with --label-threshold or --bins.")
        else:
            columns |= {name: _cut(columns[name], label_threshold, subject) for name in shares}
            warnings.append(f"{subject} too. A row counts as 1 from {label_threshold:g}, like a label.")
    named = sensitive.items() if isinstance(sensitive, Mapping | pd.DataFrame) else []
    ranked = {
        str(name): part.dtype.categories for name, part in named if getattr(getattr(part, "dtype", 0), "ordered", 0)
    }
    groupings = []
    for part in [{name: column} for name, column in columns.items()] if (each or listed) and columns else [columns]:
        codes, names = encode_groups(part, rows, ranked)
        groupings.append(Grouping(", ".join(part) if part else None, codes, names))
    return groupings
