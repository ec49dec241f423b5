"""Auditing the predictions or scores in a table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.cells import (
    as_classes,
    as_floats,
    as_groups,
    bin_names,
    binned,
    matching,
    parse_bins,
    spelled_like,
    without_unknown,
)
from fairattn.data.tables.outer_rows import check_outer_rows
from fairattn.data.tables.reader import Table
from fairattn.data.units import columns as unit_columns
from fairattn.data.values import as_number, canonical, column_key, column_names
from fairattn.errors import FairattnError, warn
from fairattn.metrics.audit import audit_quietly
from fairattn.metrics.results import Audit
from fairattn.metrics.rows import looks_like_scores
from fairattn.metrics.sampled.outcomes import Sample
from fairattn.metrics.scales import are_confidences, follows_scores

PREDICTION = "prediction"

Cells = dict[str, list[Any]]  # by column


@dataclass(frozen=True, kw_only=True)
class Request:
    """The command's flags, as they were typed."""

    sensitive: Sequence[str] = ()
    label: str = "label"
    prediction: str | None = None
    positive: str | None = None
    score: str | None = None
    threshold: float | None = None
    label_threshold: float | None = None
    against: str | None = None
    each: bool = False
    bins: Sequence[str] = ()
    where: Sequence[str] = ()
    unit: str | None = None
    unknown: Sequence[str] = ()
    classes: str | None = None
    encoding: str | None = None
    sample: Sample | None = None  # where only some rows were given a group
    warnings: Sequence[str] = ()  # about those


def read_once(table: Table, known: Cells, names: Sequence[str]) -> Cells:
    """The named columns. Those that `known` lacks are read into it, so that the audits of several labels share them."""
    if unread := [name for name in dict.fromkeys(names) if name not in known]:
        known |= zip(unread, table.read_columns(unread), strict=True)
    return {name: known[name] for name in names}


def audit_table(table: Table, known: Cells, request: Request, **options: Any) -> tuple[Audit, dict[str, Any]]:
    labels, arguments, kept, source = audit_arguments(table, known, request)
    result = audit_quietly(labels, **arguments, sample=request.sample and request.sample.on(kept), **options)
    return replace(result, n_excluded=int((~kept).sum())).with_warnings(request.warnings), source


def audit_arguments(
    table: Table, known: Cells, request: Request
) -> tuple[np.ndarray, dict[str, Any], np.ndarray, dict[str, Any]]:
    """The labels and the audit's other arguments, of the rows that are kept; those rows; and the columns' names."""
    conditions = [_condition(text) for text in request.where]
    edges = {column_key(name): cuts for name, cuts in parse_bins(request.bins).items()}
    sensitive = column_names(request.sensitive, lambda name: name in known or table.has(name))
    grouping = [*sensitive, *(name for name, _ in conditions)]
    if unused := set(edges) - set(map(column_key, grouping)):
        raise FairattnError(f"--bins cuts {min(unused)!r}, which nothing uses. Name it with --sensitive too.")
    prediction = _prediction_column(table, request)

    needed = (request.label, prediction, request.score, request.against, *grouping)
    linking = _unit_candidates(table, request.unit, needed)
    cells = read_once(table, known, [name for name in (*needed, *linking) if name is not None])
    if not cells[request.label]:
        raise FairattnError(f"{table.path} has a header and no rows, so there is nothing to audit. Check the file.")
    check_outer_rows(
        table, cells, [name for name in (request.label, prediction) if name], [] if request.sample else sensitive
    )
    cells |= _with_class_names(table, cells, request, prediction, grouping)
    cells |= {name: without_unknown(cells[name], request.unknown) for name in sensitive}
    groups = {name: _groups(cells[name], edges.get(column_key(name)), name) for name in dict.fromkeys(grouping)}
    kept = np.ones(len(cells[request.label]), dtype=bool)
    for name, wanted in conditions:
        kept &= matching(groups[name], wanted, name)
    if not kept.any():
        raise FairattnError("No row meets every --where. To keep either of two values, write --where COLUMN=A,B.")

    labels, arguments = _outputs(cells, request, prediction)
    if prediction and not request.prediction and _is_of_another_model(labels, arguments):
        warn(f"The column {prediction!r} is left out, because it does not follow from {request.score!r}.")
        prediction, arguments["y_pred"] = None, None
    unit, arguments["units"] = _units({name: cells[name] for name in linking}, labels, request.unit is not None)
    arguments = {name: value[kept] if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    arguments |= {
        "sensitive": {name: groups[name][kept] for name in sensitive},
        "threshold": request.threshold,
        "label_threshold": request.label_threshold,
        "each": request.each,
        "classes_elsewhere": pd.unique(labels[~kept]),
    }
    columns = {"label": request.label, "prediction": prediction, "score": request.score, "against": request.against}
    source = {**columns, "unit": unit, "label_threshold": request.label_threshold, "where": list(request.where)}
    return labels[kept], arguments, kept, source


def _condition(text: str) -> tuple[str, str]:
    name, equals, wanted = text.partition("=")
    if not (equals and name.strip()) or name.rstrip().endswith(("<", ">", "!")):
        raise FairattnError(
            f"Cannot read --where {text!r}. Write a column and the values to keep, as in race=Asian,Hispanic. "
            "For a range of numbers, cut the column with --bins and name the range."
        )
    return name.strip(), wanted.removeprefix("=")


def _prediction_column(table: Table, request: Request) -> str | None:
    """Beside scores, the usual column is read only where no threshold says how to decide."""
    if request.prediction or not request.score:
        return request.prediction or PREDICTION
    is_taken = PREDICTION in map(column_key, (request.score, request.against, request.label))
    return PREDICTION if table.has(PREDICTION) and request.threshold is None and not is_taken else None


def _is_of_another_model(labels: np.ndarray, arguments: dict[str, Any]) -> bool:
    """Whether predictions that the user did not name are no cut of the scores that the user did."""
    scores, predicted = arguments.get("scores"), arguments["y_pred"]
    classes = {*pd.unique(labels), *pd.unique(predicted)} - {None}
    if scores is None or are_confidences(scores) or (len(classes) > 2 and labels.dtype == object):
        return False
    known, positive = ~pd.isna(predicted), arguments.get("positive", 1)
    return not follows_scores(predicted[known] == positive, scores[known])


def _unit_candidates(table: Table, named: str | None, used: Sequence[str | None]) -> list[str]:
    if named is not None:
        return [] if named.casefold() == "none" and not table.has(named) else [named]
    return unit_columns.candidates(table.columns, list(islice(table.whole_rows(), unit_columns.PEEKED_ROWS)), used)


def _units(columns: Cells, labels: np.ndarray, is_named: bool) -> tuple[str | None, Any]:
    """The column with the fewest units, and a code for each row."""
    by_column, suspects = {}, []
    for name, cells in columns.items():
        if is_named or len(set(map(str, cells))) < len(cells):
            codes, values = unit_columns.unit_codes(cells)
            if is_named or unit_columns.identifies(name, codes, values):
                by_column[name] = np.where(codes < 0, len(values) + np.arange(len(codes)), codes)
            elif unit_columns.may_identify(name, codes, values, pd.factorize(labels)[0]):
                suspects.append(name)
    if suspects and not by_column:
        warn(
            f"The column {suspects[0]!r} may say who or what each row is of. If so, the intervals are too narrow: name "
            "it with --unit."
        )
    name = min(by_column, key=lambda name: len(np.unique(by_column[name])), default="")
    return name or None, by_column.get(name)


def _with_class_names(
    table: Table, cells: Cells, request: Request, prediction: str | None, grouping: Sequence[str]
) -> Cells:
    """Labels keep their numbers unless the predictions, or the positive class, are written as names."""
    written = [request.positive, *(cells[prediction][:100] if prediction else ())]
    has_words = any(isinstance(as_number(canonical(cell)), str) for cell in written)
    classes = [name for name in (request.label, prediction, request.against) if name and has_words]
    return {name: table.with_class_names(name, cells[name]) for name in (*grouping, *classes)}


def _groups(cells: list[Any], edges: Sequence[float] | None, name: str) -> Any:
    if edges is None:
        return as_groups(cells)
    return pd.Categorical(binned(cells, edges, name), bin_names(edges), ordered=True)


def _outputs(cells: Cells, request: Request, prediction: str | None) -> tuple[Any, dict[str, Any]]:
    """The labels, and the audit's arguments that name classes or hold scores."""
    arguments: dict[str, Any] = {}
    of_classes = {"labels": request.label, "y_pred": prediction, "against": request.against}
    if request.label_threshold is not None:
        arguments["labels"] = as_floats(cells[request.label], request.label)
    if request.score:
        arguments["scores"] = as_floats(cells[request.score], request.score)
        if request.against:
            with suppress(FairattnError):  # then it holds words, which are classes
                numbers = as_floats(cells[request.against], request.against)
                labels = arguments["labels"] > 0 if "labels" in arguments else as_classes(cells[request.label])[0]
                if looks_like_scores(numbers, labels):
                    arguments["against"] = numbers
    written = {key: cells[name] for key, name in of_classes.items() if name and key not in arguments}
    columns = as_classes(*written.values())
    arguments |= zip(written, columns, strict=True)
    if request.positive is not None:
        (arguments["positive"],) = spelled_like([request.positive], columns)
    if request.classes is not None:
        arguments["classes"] = spelled_like(request.classes.split(","), columns)
    return arguments.pop("labels"), arguments
