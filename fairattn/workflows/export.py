"""`export`: a folder with the ONNX model, its preprocessing and its model card."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError
from fairattn.models.batching import describe_usage
from fairattn.models.export.exported import FORMAT, GRAPH, INTERFACE, ExportedPredictor
from fairattn.models.export.int8 import quantise
from fairattn.models.export.onnx_export import write_onnx
from fairattn.reports.card import model_card
from fairattn.reports.tables import cells_of
from fairattn.runs.split_audit import audit_model
from fairattn.support.extras import require
from fairattn.support.files import replacing, write_json, write_text
from fairattn.support.ownership import check_writable
from fairattn.workflows.trained_run import TrainedRun

MOST_LOSSES = {"accuracy": 0.005, "worst_group_accuracy": 0.01}
LEAST_AGREEMENT = 0.95


def export(path: Path, out: Path, int8: bool = False, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Gives what interface.json holds. The `overrides` say where the run's data now are."""
    require("onnx", "Export")
    check_writable(out, "folder")
    if overrides and not int8:
        raise FairattnError(f"{overrides[0]!r} has no effect, since only --int8 reads data. Remove it.")
    run = TrainedRun(path)
    steps, test = run.predictor.preprocessing, run.test_rows(overrides) if int8 else None
    with replacing(out.absolute()) as folder:
        folder.mkdir()
        interface = {"format": FORMAT, **describe_usage(run.predictor.usage)}
        del interface["positive"]  # it only predicts
        interface |= write_onnx(run.predictor.model, steps, folder / GRAPH)
        steps.save(folder)
        if test is not None:
            quantise(folder / GRAPH)
            write_json(folder / INTERFACE, interface | {"int8": {}})
            run.predictor.model.to(run.predictor.device)
            interface["int8"] = _audited(run, ExportedPredictor(folder), test)
        write_json(folder / INTERFACE, interface)
        write_text(folder / "README.md", model_card(run.result, interface))
    return interface


def _audited(run: TrainedRun, exported: ExportedPredictor, test: Split) -> dict[str, Any]:
    """An int8 export is another model than the one that was tested, so it is audited as it is saved."""
    probabilities = run.probabilities(test, "testing float32"), run.probabilities(test, "testing int8", exported)
    before, after = (audit_model(test, each, run.predictor.classes, run.positive()) for each in probabilities)
    agreement = float(np.equal(*map(run.predictor.decided, probabilities)).mean())
    problems = list(_losses(_by_label(before), _by_label(after)))
    if agreement < LEAST_AGREEMENT:
        problems.append(f"it gives the model's answer on only {agreement:.1%} of them")
    if problems:
        raise FairattnError(
            f"The int8 export is not written. On the {len(test):,} test rows {', and '.join(problems)}. "
            "Export without --int8."
        )
    return {"rows": len(test), "agreement": agreement, "test": after, "float32": before}


def _by_label(audit: dict[str, Any]) -> list[dict[str, Any]]:
    return list(audit["labels"].values()) if "labels" in audit else [audit]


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
