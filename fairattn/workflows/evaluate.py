"""`evaluate`: a stored model on new labelled rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairattn.data.tables.reader import Table
from fairattn.data.values import column_key
from fairattn.errors import FairattnError, listing, warn
from fairattn.runs.lookalikes import both_ways
from fairattn.runs.predictions import ROW_KEY, labelled_header, write_predictions
from fairattn.runs.split_audit import audit_model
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
    if out is not None and out.is_file() and out.stat().st_size:
        written = set(map(column_key, labelled_header(split.labels, classes, split.sensitive, has_units=True)))
        written.add(ROW_KEY)
        others = [name for name in Table(out).columns if column_key(name) not in written]
        if added := [name for name in others if not name.startswith("probability_")]:
            raise FairattnError(f"{out} has the column {listing(added)}, which would be lost. Choose another --out.")
    probabilities = run.probabilities(split, "evaluating")
    audit = audit_model(split, probabilities, classes, positive)
    if run.seen is not None and run.seen.sketches is not None:
        is_alike = run.seen.likeness(split.inputs)[1] > 0
        audit["warnings"] = [*audit["warnings"], *both_ways(split, is_alike, probabilities, classes, positive)]
    for message in audit["warnings"]:
        warn(message)
    if out is not None:
        write_predictions(
            out, split.ids, split.labels, probabilities, classes, split.sensitive, split.units, split.row_keys
        )
    return audit
