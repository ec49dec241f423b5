"""Writing a sheet: sheet.csv for a spreadsheet, and sheet.html for a browser. Neither shows a class or a prediction."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.inputs import Inputs
from fairattn.data.tables.reader import Table
from fairattn.data.values import column_key
from fairattn.reports.pages import data_url, render
from fairattn.runs.predictions import csv_rows, inert
from fairattn.support.files import replacing, write_text
from fairattn.workflows.annotation.draw import CANNOT_TELL, DRAW, GONE, Draw
from fairattn.workflows.annotation.given_groups import ID, Given, id_finder

SHEET, PAGE, PICTURES = "sheet.csv", "sheet.html", "pictures"
LARGEST_PICTURE = 448


@dataclass(frozen=True, eq=False)
class Shown:
    """The inputs that an annotator sees."""

    columns: Sequence[str] = ()
    inputs: Inputs | None = None  # None where only the IDs are known
    places: np.ndarray | None = None  # of each row among the `inputs`, where their order differs


@dataclass(frozen=True)
class _Row:
    name: str
    cells: Sequence[str]  # texts, or the path of the picture's copy
    picture: bytes | None = None


def _row(name: str, number: int, place: int, shown: Shown) -> _Row:
    place = place if shown.places is None or place == GONE else int(shown.places[place])
    if shown.inputs is None or place == GONE:
        return _Row(name, [""] * len(shown.columns))
    item = shown.inputs.get(place, LARGEST_PICTURE)
    if shown.inputs.kind == "text":
        return _Row(name, item)
    picture, content = item.copy(), io.BytesIO()
    picture.thumbnail((LARGEST_PICTURE, LARGEST_PICTURE))
    picture.info.clear()  # a camera's notes, such as where it was
    picture.save(content, "JPEG", quality=90)
    # The original's path often names its class.
    return _Row(name, [f"{PICTURES}/{number:04}.jpg"], content.getvalue())


def write_sheet(folder: Path, draw: Draw, places: np.ndarray, shown: Shown, given: Given) -> None:
    """`places` are those of the drawn rows now. What sheet.csv holds already stays as it is."""
    listed = zip(draw.sheet_ids, places.tolist(), strict=True)
    rows = [_row(name, number, place, shown) for number, (name, place) in enumerate(listed, 1)]
    header = [ID, *shown.columns, *draw.attributes]
    filled = [[row.name, *row.cells, *(given.get((row.name, name), "") for name in draw.attributes)] for row in rows]
    table = _appended(folder / SHEET, header, filled) if (folder / SHEET).is_file() else [header, *filled]
    # The draw comes first: after a kill, the next round adds the rows that the sheet lacks.
    write_text(folder / DRAW, json.dumps(draw.model_dump(), separators=(",", ":")) + "\n")
    for row in rows:
        if row.picture is not None:
            with replacing(folder / row.cells[0]) as temporary:
                temporary.write_bytes(row.picture)
    with csv_rows(folder / SHEET) as write:
        write(table)
    write_text(folder / PAGE, _page(draw, header, rows, filled))


def _appended(path: Path, header: list[str], rows: list[list[str]]) -> list[list[Any]]:
    """The file's own columns and rows, and below them the rows that it lacks."""
    table, find = Table(path, header), id_finder(row[0] for row in rows)
    present, keys = {find(cell) for (cell,) in table.rows([ID])}, list(map(column_key, header))
    missing = [dict(zip(keys, row, strict=True)) for row in rows if row[0] not in present]
    added = [[row.get(column_key(name), "") for name in table.columns] for row in missing]
    return [table.columns, *table.whole_rows(), *added]


def _page(draw: Draw, header: list[str], rows: list[_Row], filled: list[list[str]]) -> str:
    first = draw.rounds[0]
    identity = repr((draw.attributes, first.ids, first.class_marks, [draw.keys[row] for row in first.rows]))
    content = {
        "key": hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16],  # of the browser's saved progress
        "header": list(map(inert, header)),
        "attributes": [
            {"name": name, "values": values, "cells": list(map(inert, values))}
            for name, values in draw.attributes.items()
        ],
        "cannotTell": CANNOT_TELL,
        "rows": [
            {
                "id": row.name,
                "texts": [] if row.picture else list(filter(None, row.cells)),
                "picture": row.picture and data_url(row.picture, "image/jpeg"),
                "cells": list(map(inert, cells)),
            }
            for row, cells in zip(rows, filled, strict=True)
        ],
    }
    return render("sheet.html", content=content)
