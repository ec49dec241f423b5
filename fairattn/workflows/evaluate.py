"""`evaluate`: a stored model on new labelled rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.tables.reader import Table
from fairattn.data.values import column_key
from fairattn.errors import FairattnError, listing, warn
from fairattn.runs.predictions import labelled_header, write_predictions
from fairattn.runs.split_audit import audit_label, audit_split
from fairattn.support.console import progress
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
    classes, is_multi_label = run.predictor.classes, run.predictor.is_multi_label
    positive = None if is_multi_label else run.positive(overrides)
    split = run.labelled_rows(data, overrides, skip_broken, encoding)
    if out is not None and out.is_file() and out.stat().st_size:
        written = set(
            map(column_key, labelled_header(classes, split.sensitive, has_units=True, is_multi_label=is_multi_label))
        )
        if added := [
            n for n in Table(out).columns if column_key(n) not in written and not n.startswith("probability_")
        ]:
            raise FairattnError(f"{out} has the column {listing(added)}, which would be lost. Choose another --out.")
    probabilities = np.empty((len(split), len(classes)), dtype=np.float32)
    with progress("evaluating", len(split)) as advance:
        for row, found in enumerate(run.predictor.probabilities(run.items(split))):
            probabilities[row] = found
            advance(row + 1)
    audit: dict[str, Any]
    if is_multi_label:
        labels = {name: own for n, name in enumerate(classes) if (own := audit_label(split, n, probabilities))}
        absent = [f"No row has the label {name!r}." for name in classes if name not in labels]
        audit = {"n": len(split), "labels": labels, "warnings": absent}
    else:
        audit = audit_split(split, probabilities.argmax(1), classes, positive)
    for message in audit["warnings"]:
        warn(message)
    if out is not None:
        write_predictions(out, split.ids, split.labels, probabilities, classes, split.sensitive, split.units)
    return audit
