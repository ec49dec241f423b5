"""`annotate`: choose the test rows whose groups tell most, and write a sheet of them."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError, called_from, listing, suggestion
from fairattn.pipeline.rejudge import read_judged_run
from fairattn.runs.result import Result
from fairattn.support.console import note
from fairattn.support.ownership import check_writable
from fairattn.workflows.annotation.answers import ID, copies_in, sheet_answers
from fairattn.workflows.annotation.attributes import Attributes, checked_attributes
from fairattn.workflows.annotation.draw import DRAW, Draw, read_draw
from fairattn.workflows.annotation.run_inputs import shown_of_run
from fairattn.workflows.annotation.sheet import PAGE, SHEET, Shown, write_sheet
from fairattn.workflows.annotation.tested_rows import TestedRows, rows_of_judged, rows_of_table, shown_of_table
from fairattn.workflows.audit import Request
from fairattn.workflows.audit_labels import Columns, open_targets

ROWS = 200
_COLUMNS = tuple(field.name for field in fields(Columns))
_OF_A_TABLE = (*_COLUMNS, "input", "positive", "threshold", "label_threshold", "unit", "encoding")


@called_from("python")
def annotate(
    run: Any,
    attributes: Mapping[str, Sequence[Any]] | None = None,
    *,
    rows: int = ROWS,
    out: str | PathLike[str],
    seed: int = 0,
    data: Any = None,
    **columns: Any,
) -> Path:
    """Choose the test rows whose groups tell most, and write a sheet on which someone gives them.

    Parameters
    ----------
    run : path, FitResult or data frame
        A run of `fit` or `repair`, or a table of any model's predictions, as `audit` reads it.
    attributes : dict
        What to ask, and the values that may be answered. A further round needs none.
    rows : int
        How many rows to draw.
    out : path
        A new folder for sheet.csv, sheet.html and draw.json. The folder of an earlier sheet gets a further round.
    seed : int
        Another one draws other rows.
    data : optional
        Where the run's data are now, or for a run that was made from rows in memory, those rows.
    **columns
        For a table, the flags of the command: `input`, `label`, `prediction`, `score`, `against`, `unit` and others.

    Returns
    -------
    Path
        The sheet's folder, which `verify` and `audit` take as `groups`.

    Examples
    --------
    >>> import fairattn, pandas as pd
    >>> table = pd.DataFrame({"label": [0, 1] * 500, "prediction": [0, 1, 0, 1, 0, 1, 0, 0] * 125})
    >>> sheet = fairattn.annotate(table, {"sex": ["female", "male"]}, rows=100, out="sheet")
    >>> pd.read_csv(sheet / "sheet.csv").shape
    (100, 2)
    """
    folder = Path(out).expanduser()
    with TemporaryDirectory() as scratch:
        if isinstance(run, pd.DataFrame):
            frame, run = run, Path(scratch, "table.csv")
            frame.to_csv(run, index=frame.index.name == ID and ID not in frame)
        path = run.path if isinstance(run, Result) else Path(run).expanduser()
        note(add_round(path, attributes, rows, folder, seed, data=data, options=columns))
    return folder


def add_round(
    path: Path,
    attributes: Any,
    count: int,
    out: Path,
    seed: int,
    overrides: Sequence[str] = (),
    data: Any = None,
    options: Mapping[str, Any] | None = None,
) -> str:
    """Gives a sentence on what was written. The `options` name a table's columns."""
    for name, number, least in (("rows", count, 1), ("seed", seed, 0)):
        if not isinstance(number, int | np.integer) or number < least:
            raise FairattnError(f"The {name} cannot be {number!r}. Give a whole number of {least} or more.")
    if not (is_further := (out / DRAW).is_file()):
        check_writable(out, "folder")
        checked_attributes(attributes, [ID])
    given = {name: value for name, value in (options or {}).items() if value is not None}
    tested, shown = _of_run(path, overrides, data, given) if path.is_dir() else _of_table(path, overrides, data, given)
    draw = read_draw(out) if is_further else Draw(attributes=checked_attributes(attributes, [ID, *shown.columns]))
    if attributes and (asked := checked_attributes(attributes, [])) != draw.attributes:
        raise FairattnError(
            f"The sheet in {out} asks {_typed(draw.attributes)}, and not {_typed(asked)}. Leave the attributes out to "
            "add a round, or choose another --out."
        )
    answers = sheet_answers(copies_in(out), draw) if is_further else {}
    places = draw.places_in(tested.identities, out)
    draw = draw.with_round(tested.identities, places, *tested.priority_and_order(seed), int(count), int(seed))
    write_sheet(out, draw, draw.places_in(tested.identities, out)[draw.rows], shown, answers)
    added = len(draw.rounds[-1].rows)
    return (
        f"Round {len(draw.rounds)} has {added:,} of the {len(tested.identities):,} rows"
        f"{', all that were left' * (added < count)}. Open {out / PAGE} in a browser, or fill in {out / SHEET}. "
        + ("They hold rows of the data." if shown.inputs is not None else "They show only the rows' IDs.")
    )


def _typed(attributes: Attributes) -> str:
    return shlex.join(f"{name}={','.join(values)}" for name, values in attributes.items())


def _of_run(path: Path, overrides: Sequence[str], data: Any, options: Mapping[str, Any]) -> tuple[TestedRows, Shown]:
    if options:
        raise FairattnError(f"A run knows its columns, and {listing(options)} is for a table. Leave it out.")
    run = read_judged_run(path)
    return rows_of_judged(run), shown_of_run(run, overrides, data)


def _of_table(path: Path, overrides: Sequence[str], data: Any, options: Mapping[str, Any]) -> tuple[TestedRows, Shown]:
    if not path.exists():
        raise FairattnError(f"{path} does not exist. Name a run's folder, or a table of predictions.")
    if overrides or data is not None:
        raise FairattnError("Only a run has data elsewhere. Name a table's texts or pictures with --input.")
    if unknown := [name for name in options if name not in _OF_A_TABLE]:
        raise FairattnError(f"There is no option {unknown[0]!r}. {suggestion(unknown[0], _OF_A_TABLE)}")
    lists = {name: options.get(name, ()) for name in ("input", *_COLUMNS) if name != "separator"}
    lists = {name: [value] if isinstance(value, str) else list(value) for name, value in lists.items()}
    single = {name: value for name, value in options.items() if name not in (*lists, "separator")}
    single |= {"positive": str(single["positive"])} if "positive" in single else {}
    inputs, columns = lists.pop("input"), Columns(**lists, separator=options.get("separator"))
    table, cells, requests = open_targets(path, Request(sensitive=(), **single), columns)
    known = {} if None in requests else {"known_classes": [0, 1]}
    return rows_of_table(table, cells, list(requests.values()), **known), shown_of_table(table, inputs)
