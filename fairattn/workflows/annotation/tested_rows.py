"""The rows that a sheet is drawn from: a run's test rows, or those of a table of any model's predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.config import FROM_PYTHON, DataConfig
from fairattn.data.images import is_image_name
from fairattn.data.inputs import Items, Pictures
from fairattn.data.splits.parts import Split
from fairattn.data.tables.reader import Table
from fairattn.data.values import as_text
from fairattn.errors import FairattnError, listing, suggestion, warn
from fairattn.groups.targets import targets_in
from fairattn.metrics.rows import read_rows
from fairattn.metrics.sampled.outcomes import Outcomes
from fairattn.pipeline.judge.rows import TestRows
from fairattn.pipeline.rejudge import JudgedRun, read_judged_run
from fairattn.runs.folder import RunFolder
from fairattn.runs.predictions import ROW_KEY, as_it_was
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.splits import read_splits, rows_of_run
from fairattn.settings.overrides import data_changes
from fairattn.settings.sections import checked
from fairattn.workflows.annotation.draw import Identities, numbered_ids
from fairattn.workflows.annotation.given_groups import ID
from fairattn.workflows.annotation.sheet import Shown
from fairattn.workflows.audit import Cells, Request, audit_arguments, read_once
from fairattn.workflows.audit_labels import Columns, open_targets

_USUAL_INPUTS = ("text", "image")
_COLUMNS = tuple(field.name for field in fields(Columns))
_OF_A_TABLE = (*_COLUMNS, "input", "positive", "threshold", "label_threshold", "unit", "encoding")


@dataclass(frozen=True, eq=False)
class TestedRows:
    __test__ = False  # for pytest

    identities: Identities
    targets: Sequence[tuple[np.ndarray, Outcomes]]  # the rows of which each target is known, and their outcomes
    shown: Shown


def tested_rows(path: Path, overrides: Sequence[str], data: Any, options: Mapping[str, Any]) -> TestedRows:
    """`overrides` and `data` say where a run's data are now, and the `options` name a table's columns."""
    if not path.exists():
        raise FairattnError(f"{path} does not exist. Name a run's folder, or a table of predictions.")
    if not path.is_dir():
        if overrides or data is not None:
            raise FairattnError("Only a run has data elsewhere. Name a table's texts or pictures with --input.")
        return _of_table(path, dict(options))
    if options:
        raise FairattnError(f"A run knows its columns, and {listing(options)} is for a table. Leave it out.")
    run = read_judged_run(path)
    test, places = run.stored.test, np.arange(len(run.stored.test))
    targets = [
        (places[target.rows(test.labels)], TestRows.of(target, test, run.stored.probabilities, run.classes, None))
        for target in targets_in(test.labels)
    ]
    identities = Identities.of(str(path), test, run.classes, run.stored.row_keys)
    return TestedRows(identities, targets, _shown_of_run(run, overrides, data))


def _shown_of_run(run: JudgedRun, overrides: Sequence[str], data: Any) -> Shown:
    """The texts or pictures of the test rows, read again from the run's data."""
    result, section = run.result, run.result.local_recipe["data"]
    has_original = result.record["data"].get("knows_the_originals_rows")
    seen = rows_seen_by(result.local_recipe["model"]["name"]) if has_original else None
    if section["name"] != FROM_PYTHON:
        overrides = overrides if data is None else [*overrides, f"data.root={data}"]
        test: Any = rows_of_run(result, ["test"], data_changes(overrides, "A sheet"), seen).parts["test"]
    elif data is None:
        warn(
            f"{result.path} was made from rows in memory, so the sheet has only their IDs. For the texts or pictures, "
            "call fairattn.annotate with data=, the rows that it was made from."
        )
        return Shown()
    else:
        test = read_splits(RunFolder(result.path), checked(DataConfig, section, "data"), data, seen).test
    if test.inputs.kind == "tensor":
        return Shown()
    if run.stored.row_keys is None:  # an earlier release made the run
        present, wanted = pd.Index(test.ids.astype(str)), run.stored.test.ids
    else:
        present, wanted = pd.Index(Split(test.inputs, test.ids, test.labels, {}).row_keys), run.stored.row_keys
    firsts = pd.Series(range(len(present)), present)[~present.duplicated()]
    if (places := firsts.reindex(wanted)).isna().any():
        raise FairattnError(f"These data lack some test rows of {result.path}. Name those that it was made from.")
    if test.inputs.kind == "image":
        return Shown(["image"], test.inputs, places.to_numpy(int))
    count = len(test.inputs.get(0))
    names = section["text"] if len(section["text"]) == count else ["text", "second_text"][:count]
    return Shown(names, test.inputs, places.to_numpy(int))


def _of_table(path: Path, options: dict[str, Any]) -> TestedRows:
    if unknown := [name for name in options if name not in _OF_A_TABLE]:
        raise FairattnError(f"There is no option {unknown[0]!r}. {suggestion(unknown[0], _OF_A_TABLE)}")
    lists = {name: options.pop(name, ()) for name in ("input", *_COLUMNS) if name != "separator"}
    lists = {name: [value] if isinstance(value, str) else list(value) for name, value in lists.items()}
    inputs, columns = lists.pop("input"), Columns(**lists, separator=options.pop("separator", None))
    options |= {"positive": str(options["positive"])} if "positive" in options else {}
    table, cells, requests = open_targets(path, Request(sensitive=(), **options), columns)
    identities, targets = identities_in(table, cells, list(requests.values())), []
    for label, request in requests.items():
        labels, arguments, _, _ = audit_arguments(table, cells, request)
        arguments |= {"sensitive": None, "known_classes": () if label is None else [0, 1]}
        rows = read_rows(labels, arguments.pop("y_pred", None), **arguments)
        answers = (outcomes := rows.outcomes()).predictions
        # Where the other model has no prediction, the two count as agreeing.
        targets.append((rows.places, replace(outcomes, predictions=np.where(answers < 0, answers[0], answers))))
    return TestedRows(identities, targets, _shown_of_table(table, inputs))


def identities_in(table: Table, cells: Cells, requests: Sequence[Request]) -> Identities:
    marks = [name for name in (ID, ROW_KEY) if table.has(name)]
    columns = read_once(table, cells, [*marks, *(request.label for request in requests)])
    texts = {name: np.array([as_it_was(as_text(cell)) for cell in columns[name]], dtype=object) for name in marks}
    classes = [columns[request.label] for request in requests]
    ids = texts[ID] if ID in texts else numbered_ids(len(classes[0]))
    return Identities(str(table.path), ids, texts.get(ROW_KEY), classes)


def _shown_of_table(table: Table, names: Sequence[str]) -> Shown:
    """The columns of texts, or the one of pictures' paths."""
    if not (names := names or [name for name in _USUAL_INPUTS if table.has(name)][:1]):
        return Shown()
    columns = [list(map(as_text, cells)) for cells in table.read_columns(names)]
    if len(names) == 1 and all(is_image_name(Path(cell).name) for cell in columns[0]):
        return Shown(names, Pictures(columns[0], table.path.parent))
    return Shown(names, Items(list(zip(*columns, strict=True)), "text"))
