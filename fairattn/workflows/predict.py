"""`predict` and `evaluate`: a stored model on new inputs, without labels or with them."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.console import progress
from fairattn.errors import FairattnError, warn
from fairattn.runs.predictions import prediction_cells, probability_columns, write_predictions
from fairattn.tasks.split_audit import audit_split
from fairattn.tasks.trained_run import TrainedRun


def predict(
    run: TrainedRun,
    given: Sequence[str],
    columns: Sequence[str],
    id_column: str | None,
    skip_broken: bool,
    encoding: str | None = None,
) -> Iterator[list[str]]:
    """A header, then a row for each input as it is read."""
    classes = run.predictor.classes
    names, items = itertools.tee(run.inputs(given, columns, id_column, skip_broken, encoding))
    is_first = True
    for probabilities, (name, _) in zip(run.predictor.probabilities(item for _, item in items), names, strict=True):
        if is_first:
            is_first = False
            yield ["id", "prediction", *probability_columns(classes)]
        yield [name, *next(prediction_cells(probabilities[None], classes))]
    if is_first:
        raise FairattnError("The input has no rows, so there is nothing to predict. Check it.")


def evaluate(
    run: TrainedRun,
    data: Path,
    overrides: Sequence[str],
    out: Path | None,
    skip_broken: bool,
    encoding: str | None = None,
) -> dict[str, Any]:
    """The audit, as in a run's `test`."""
    classes, positive = run.predictor.classes, run.positive(overrides)
    split = run.labelled_rows(data, overrides, skip_broken, encoding)
    probabilities = np.empty((len(split), len(classes)), dtype=np.float32)
    with progress("evaluating", len(split)) as advance:
        for row, found in enumerate(run.predictor.probabilities(run.items(split))):
            probabilities[row] = found
            advance(row + 1)
    audit = audit_split(split, probabilities.argmax(1), classes, positive)
    for message in audit["warnings"]:
        warn(message)
    if out is not None:
        write_predictions(out, split.ids, split.labels, probabilities, classes, split.sensitive)
    return audit
