"""The rows that a sheet is drawn from: a run's test rows, or those of a table of any model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.images import is_image_name
from fairattn.data.inputs import Items, Pictures
from fairattn.data.tables.reader import Table
from fairattn.data.values import as_text
from fairattn.errors import FairattnError
from fairattn.groups.targets import targets_in
from fairattn.metrics.rows import read_rows
from fairattn.metrics.sampled.audit import lifts_in
from fairattn.metrics.sampled.drawing import in_order, priorities
from fairattn.metrics.sampled.outcomes import Outcomes, lifts_of
from fairattn.metrics.uncertainty.small_cells import FEWEST_UNITS
from fairattn.pipeline.judge.few_labels import MODELS
from fairattn.pipeline.rejudge import JudgedRun
from fairattn.runs.predictions import ROW_KEY, as_it_was
from fairattn.workflows.annotation.answers import ID
from fairattn.workflows.annotation.draw import Identities, numbered_ids
from fairattn.workflows.annotation.sheet import Shown
from fairattn.workflows.audit import Cells, Request, audit_arguments, read_once

_USUAL_INPUTS = ("text", "image")


@dataclass(frozen=True, eq=False)
class TestedRows:
    __test__ = False  # for pytest

    identities: Identities
    targets: Sequence[tuple[np.ndarray, Outcomes]]  # the rows of which each target is known, and their outcomes

    def priority_and_order(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's share of the questions, and the rows with like ones side by side."""
        count, random = len(self.identities), np.random.default_rng(seed)
        # Labels that are too rare to judge get no share, unless all are.
        judged = [each for each in self.targets if np.bincount(each[1].labels, minlength=2).min() >= FEWEST_UNITS]
        squares, is_known = np.zeros(count), np.zeros(count, bool)
        for rows, outcomes in judged or self.targets:
            squares[rows] += priorities(outcomes) ** 2 if len(rows) else 0
        for rows, _ in self.targets:
            is_known[rows] = True
        priority = np.sqrt(np.maximum(squares, squares[squares > 0].min()) * is_known)
        if len(self.targets) > 1:
            return priority, np.lexsort((random.random(count), priority))
        return priority, rows[in_order(outcomes, random)]


def rows_of_judged(run: JudgedRun) -> TestedRows:
    test, targets = run.test, []
    for target in targets_in(test.labels):
        rows, labels = np.arange(len(test))[target.rows(test.labels)], target.classes(test.labels)
        predictions = np.array([run.predictions[role][rows] for role in MODELS])
        scores = np.array([run.probabilities[role][rows] for role in MODELS[:2]])
        if target.label is not None:
            predictions, scores = predictions[..., target.label], _of_both_classes(scores[..., target.label])
        units = None if test.units is None else test.units[rows]
        lifts = lifts_of(labels, *scores[:, np.arange(len(rows)), labels]) if len(rows) else None
        outcomes = Outcomes(labels, predictions, scores.shape[-1], run.goal.positive, units, lifts)
        targets.append((rows, outcomes))
    # As predictions.csv has them, so that a sheet of the run counts for that table too.
    names = np.array(["0", "1", None] if test.labels.ndim == 2 else run.classes, dtype=object)
    classes = list(np.atleast_2d(names[test.labels].T))
    return TestedRows(Identities(str(run.result.path), test.ids, run.row_keys, classes), targets)


def _of_both_classes(positive: np.ndarray) -> np.ndarray:
    return np.stack([1 - positive, positive], axis=-1)


def identities_in(table: Table, cells: Cells, requests: Sequence[Request]) -> Identities:
    marks = [name for name in (ID, ROW_KEY) if table.has(name)]
    columns = read_once(table, cells, [*marks, *(request.label for request in requests)])
    texts = {name: np.array([as_it_was(as_text(cell)) for cell in columns[name]], dtype=object) for name in marks}
    classes = [columns[request.label] for request in requests]
    ids = texts[ID] if ID in texts else numbered_ids(len(classes[0]))
    return Identities(str(table.path), ids, texts.get(ROW_KEY), classes)


def rows_of_table(table: Table, cells: Cells, requests: Sequence[Request], **options: Any) -> TestedRows:
    """There is a request for each target."""
    identities, targets = identities_in(table, cells, requests), []
    for request in requests:
        labels, arguments, _, _ = audit_arguments(table, cells, request)
        arguments["sensitive"] = None
        rows = read_rows(labels, arguments.pop("y_pred", None), **arguments, **options)
        if (predictions := rows.model.predictions) is None:
            raise FairattnError("These scores are no probabilities. Say with --threshold from which a row is positive.")
        other = None if rows.against is None else rows.against.predictions
        models = [predictions] if other is None else [predictions, np.where(other < 0, predictions, other)]
        outcomes = Outcomes(rows.labels, np.array(models), len(rows.classes), None, rows.units, lifts_in(rows))
        targets.append((rows.places, outcomes))
    return TestedRows(identities, targets)


def shown_of_table(table: Table, names: Sequence[str]) -> Shown:
    """The columns of texts, or the one of pictures' paths, that an annotator sees."""
    if not (names := names or [name for name in _USUAL_INPUTS if table.has(name)][:1]):
        return Shown()
    columns = [list(map(as_text, cells)) for cells in table.read_columns(names)]
    if len(names) == 1 and all(is_image_name(Path(cell).name) for cell in columns[0]):
        return Shown(names, Pictures(columns[0], table.path.parent))
    return Shown(names, Items(list(zip(*columns, strict=True)), "text"))
