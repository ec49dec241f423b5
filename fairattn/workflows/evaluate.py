"""`evaluate`: a stored model on new labelled rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.console import progress
from fairattn.errors import warn
from fairattn.runs.predictions import write_predictions
from fairattn.runs.split_audit import audit_split
from fairattn.workflows.trained_run import TrainedRun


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
