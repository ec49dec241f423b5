"""`predict`: a run, a model or an export on new inputs."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairattn.errors import FairattnError
from fairattn.models.exported import ExportedPredictor, is_export
from fairattn.runs.predictions import prediction_cells, probability_columns
from fairattn.tasks.stored_model import StoredModel


def open_model(path: Path) -> StoredModel:
    if is_export(folder := path.expanduser()):
        return StoredModel(ExportedPredictor(folder), folder)
    from fairattn.tasks.trained_run import TrainedRun  # imports torch

    return TrainedRun(path)


def predict(
    run: StoredModel,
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
