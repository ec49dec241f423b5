"""An int8 export is another model than the one that was tested, so it is audited as it is saved."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError
from fairattn.reports.tables import cells_of
from fairattn.runs.predictions import decided
from fairattn.runs.split_audit import audit_label, audit_split
from fairattn.support.console import progress
from fairattn.workflows.trained_run import TrainedRun

MOST_LOSSES = {"accuracy": 0.005, "worst_group_accuracy": 0.01}
LEAST_AGREEMENT = 0.95


def audited(run: TrainedRun, exported: Any, test: Split) -> dict[str, Any]:
    """Its `agreement` with float32, and both audits. For several labels, those are by label."""
    is_multi_label, classes = run.predictor.is_multi_label, run.predictor.classes
    found = {
        name: _probabilities(run, own, test, name) for name, own in (("float32", run.predictor), ("int8", exported))
    }
    audits: dict[str, dict[str, Any]] = {}
    for name, own in found.items():
        if is_multi_label:
            audits[name] = {label: audit for n, label in enumerate(classes) if (audit := audit_label(test, n, own))}
        else:
            audits[name] = {"": audit_split(test, own.argmax(1), classes, run.positive())}
    agreement = float(np.equal(*(decided(own, is_multi_label) for own in found.values())).mean())
    problems = list(_losses(*(list(own.values()) for own in audits.values())))
    problems += [f"it gives the model's answer on only {agreement:.1%} of them"] * (agreement < LEAST_AGREEMENT)
    if problems:
        raise FairattnError(
            f"The int8 export is not written. On the {len(test):,} test rows {', and '.join(problems)}. "
            "Export without --int8."
        )
    stored = {name: {"labels": own} if is_multi_label else own[""] for name, own in audits.items()}
    return {"rows": len(test), "agreement": agreement, "test": stored["int8"], "float32": stored["float32"]}


def _probabilities(run: TrainedRun, predictor: Any, test: Split, title: str) -> np.ndarray:
    found = np.empty((len(test), len(run.predictor.classes)))
    with progress(f"testing {title}", len(test)) as advance:
        for row, own in enumerate(predictor.probabilities(run.items(test))):
            found[row] = own
            advance(row + 1)
    return found


def _losses(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> Iterator[str]:
    """As means over the labels. One row of a small group is no measure, so that much is always allowed."""
    for figure, most in MOST_LOSSES.items():
        losses = []
        for old, new in zip(before, after, strict=True):
            if old[figure] is not None:
                worst = min((cell for _, cell in cells_of(new)), key=lambda cell: cell["accuracy"])
                loss, rows = old[figure] - new[figure], new["n"] if figure == "accuracy" else worst["n"]
                losses.append(loss if loss * rows > 1.001 else min(loss, 0))
        if losses and np.mean(losses) > most:
            title = figure.replace("_", " ")
            yield f"it loses {100 * np.mean(losses):.1f} points of {title}, and {100 * most:g} is the limit"
