"""Auditing a table that has one class to a row, or several labels: in columns of their own, or as lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.label_lists import separator_of
from fairattn.data.splits.label_sets import as_states, from_lists
from fairattn.data.tables.reader import Table
from fairattn.data.values import column_key
from fairattn.errors import FairattnError, listing
from fairattn.metrics.requirements import Requirement
from fairattn.support.columns import paired_by_name
from fairattn.support.console import note
from fairattn.support.lists import BRACKETS, different_cells
from fairattn.workflows.audit import PREDICTION, Cells, Request, audit_table, read_once
from fairattn.workflows.gate import with_checks

_OUTPUTS = ("prediction", "score", "against")


@dataclass(frozen=True)
class Columns:
    """The flags that name one column for each label."""

    label: Sequence[str] = ()
    prediction: Sequence[str] = ()
    score: Sequence[str] = ()
    against: Sequence[str] = ()
    separator: str | None = None

    def at(self, place: int, kinds: Sequence[str]) -> dict[str, Any]:
        """By kind, one label's columns, of those that were named."""
        return {kind: getattr(self, kind)[place] for kind in kinds if getattr(self, kind)}


def request_and_columns(flags: Mapping[str, Any]) -> tuple[Request, Columns]:
    columns = {name: value for name, value in flags.items() if name in vars(Columns())}
    others = {name: value for name, value in flags.items() if name in vars(Request()) and name not in columns}
    return Request(**others), Columns(**columns)


def open_targets(path: Path, request: Request, columns: Columns) -> tuple[Table, Cells, dict[str | None, Request]]:
    """The table, the columns read so far, and a request for each label, or under None for a row's one class."""
    request = replace(request, **columns.at(0, ("label", *_OUTPUTS)))
    parts = [part for name in request.sensitive for part in (name, *name.split(","))]
    outputs = filter(None, (request.prediction or PREDICTION, request.score, request.against))
    table = Table(path, [request.label, *outputs, *parts, *columns.label], encoding=request.encoding)
    table.say_unread()
    cells: Cells = {}
    if not (requests := _by_label(table, cells, request, columns)):
        return table, cells, {None: request}
    named = [getattr(each, kind) for each in requests.values() for kind in ("label", *_OUTPUTS)]
    read_once(table, cells, list(filter(None, named)))
    for each in requests.values():
        for name in filter(None, (each.prediction, each.label if request.label_threshold is None else None)):
            cells[name] = [None if state < 0 else state for state in as_states(cells[name], name).tolist()]
    return table, cells, requests


def audit_file(path: Path, request: Request, columns: Columns, limits: Sequence[Requirement] = ()) -> dict[str, Any]:
    return audit_targets(*open_targets(path, request, columns), limits)


def audit_targets(
    table: Table, cells: Cells, requests: dict[str | None, Request], limits: Sequence[Requirement]
) -> dict[str, Any]:
    """With the columns that were read, and the checks of the `limits`."""
    known: dict[str, Any] = {} if None in requests else {"known_classes": [0, 1]}
    return with_checks({name: audit_table(table, cells, each, **known) for name, each in requests.items()}, limits)


def _by_label(table: Table, cells: Cells, request: Request, columns: Columns) -> dict[str | None, Request]:
    """Empty where a row has one class."""
    names = list(dict.fromkeys(columns.label))
    if not names and not table.has(request.label):  # as a run writes them
        endings = (name[len("label_") :] for name in table.columns if column_key(name).startswith("label_"))
        names = [name for name in endings if table.has(f"{PREDICTION}_{name}")]
    is_ours = bool(names) and not any(map(table.has, filter(None, (PREDICTION, request.prediction, request.score))))
    is_several = len(names) > 1 or (is_ours and table.has(f"{PREDICTION}_{names[0]}"))
    for kind in _OUTPUTS:
        if len(given := getattr(columns, kind)) not in (0, count := len(names) if is_several else 1):
            raise FairattnError(
                f"--{kind} is given {len(given)} times, for {count} of --label. Give one for each, in order."
            )
    if not is_several:
        return _from_lists(table, cells, request, columns.separator)
    if columns.separator:
        raise FairattnError("--separator is for one column of lists, and these labels have a column each. Remove it.")

    for kind in _OUTPUTS:
        if (named := list(getattr(columns, kind))) and (paired := paired_by_name(names, named) or named) != named:
            note(f"The columns of --{kind} are paired with the labels by their names, and not in the order given.")
            columns = replace(columns, **{kind: paired})  # type: ignore[arg-type]
    bare = replace(request, prediction=None, score=None, against=None)

    def of(place: int, name: str) -> Request:
        given = columns.at(place, _OUTPUTS)
        usual = {"prediction": f"{PREDICTION}_{name}", "score": f"probability_{name}"}
        if not given.keys() & usual.keys():
            kinds = usual if request.threshold is None else ["score"]
            given |= {kind: usual[kind] for kind in kinds if table.has(usual[kind])}
        if not given.keys() & usual.keys():
            raise FairattnError(
                f"{table.path} has no column {listing(usual.values())}. Name each label's with --prediction or --score."
            )
        return replace(bare, label=f"label_{name}" if table.has(f"label_{name}") else name, **given)

    return {name: of(place, name) for place, name in enumerate(names)}


def _from_lists(table: Table, cells: Cells, request: Request, separator: str | None) -> dict[str | None, Request]:
    """Each label gets columns of 0 and 1 in `cells`."""
    if separator == "none" or not table.has(request.label) or request.label_threshold is not None:
        return {}
    peeked = different_cells([cell for (cell,) in islice(table.rows([request.label]), 20_000)])
    if (separator := separator or separator_of(peeked, request.label, ("--separator ", "none"))) is None:
        return {}
    if request.score:
        raise FairattnError("Lists of labels have no one score. Give each label a column of 0 and 1, and its --score.")
    kinds = {"label": request.label, "prediction": request.prediction or PREDICTION, "against": request.against}
    named = {kind: name for kind, name in kinds.items() if name}
    parts = table.read_columns(list(named.values()))
    columns_of, names = from_lists(parts, separator)
    form = "" if separator == BRACKETS else f", joined by {separator!r}"
    note(f"The cells are lists of {len(names):,} labels{form}. --separator none keeps each as one class.")
    for column, states in zip(named.values(), np.split(columns_of(names), len(parts)), strict=True):
        for name, of_label in zip(names, states.T.tolist(), strict=True):
            cells[f"{column}: {name}"] = [None if state < 0 else state for state in of_label]
    return {name: replace(request, **{k: f"{column}: {name}" for k, column in named.items()}) for name in names}  # type: ignore[arg-type]
