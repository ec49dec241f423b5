"""`annotate`: choose the test rows whose groups tell most, and write a sheet of them."""

import shlex
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.errors import FairattnError, called_from
from fairattn.metrics.sampled.drawing import priority_and_order
from fairattn.support.console import note
from fairattn.support.ownership import check_writable
from fairattn.workflows.annotation.draw import DRAW, Attributes, Draw, checked_attributes, read_draw
from fairattn.workflows.annotation.given_groups import ID, copies_in, sheet_answers
from fairattn.workflows.annotation.sheet import PAGE, SHEET, write_sheet
from fairattn.workflows.annotation.tested_rows import tested_rows

ROWS = 200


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

    The rows of one class on which the same models are right are a stratum. One with the share s of its class gets
    questions in proportion to (s * e) ** 0.75, after Neyman (1934, "On the two different aspects of the representative
    method"), where e = sqrt((right - the class's accuracy) ** 2 + the share of models that disagree / 4 + 0.01).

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
    note(add_round(run, attributes, rows, folder, seed, columns, data=data))
    return folder


def add_round(
    run: Any,
    attributes: Any,
    count: int,
    out: Path,
    seed: int,
    options: Mapping[str, Any],
    data: Any = None,
    overrides: Sequence[str] = (),
) -> str:
    """Gives a sentence on what was written. The `options` name a table's columns."""
    for name, number, least in (("rows", count, 1), ("seed", seed, 0)):
        if not isinstance(number, int | np.integer) or number < least:
            raise FairattnError(f"The {name} cannot be {number!r}. Give a whole number of {least} or more.")
    if not (is_further := (out / DRAW).is_file()):
        check_writable(out, "folder")
        checked_attributes(attributes, [ID])
    tested = tested_rows(run, overrides, data, {name: value for name, value in options.items() if value is not None})
    rows, shown = tested.identities, tested.shown
    draw = read_draw(out) if is_further else Draw(attributes=checked_attributes(attributes, [ID, *shown.columns]))
    if attributes and (asked := checked_attributes(attributes, [])) != draw.attributes:
        raise FairattnError(
            f"The sheet in {out} asks {_typed(draw.attributes)}, and not {_typed(asked)}. Leave the attributes out to "
            "add a round, or choose another --out."
        )
    answers = sheet_answers(copies_in(out), draw) if is_further else {}
    priority, order = priority_and_order(tested.targets, len(rows), np.random.default_rng(seed))
    draw = draw.with_round(rows, out, priority, order, int(count), int(seed))
    write_sheet(out, draw, draw.places_in(rows, out)[draw.rows], shown, answers)
    added = len(draw.rounds[-1].rows)
    rest = ", all that were left" if added < count else ""
    content = "show only the rows' IDs" if shown.inputs is None else "hold rows of the data"
    return (
        f"Round {len(draw.rounds)} has {added:,} of the {len(rows):,} rows{rest}. "
        f"Open {out / PAGE} in a browser, or fill in {out / SHEET}. They {content}."
    )


def _typed(attributes: Attributes) -> str:
    return shlex.join(f"{name}={','.join(values)}" for name, values in attributes.items())
