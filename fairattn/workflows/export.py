"""`export`: a folder with the ONNX model, its preprocessing and its model card."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairattn.errors import FairattnError
from fairattn.models.export.exported import FORMAT, GRAPH, INTERFACE, ExportedPredictor
from fairattn.models.export.int8 import quantise
from fairattn.models.export.onnx_export import write_onnx
from fairattn.reports.card import model_card
from fairattn.support.extras import require
from fairattn.support.files import replacing, write_json, write_text
from fairattn.support.ownership import check_writable
from fairattn.workflows.export_audit import audited
from fairattn.workflows.trained_run import TrainedRun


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
        interface = {"format": FORMAT, "classes": run.predictor.classes, "preprocessing": steps.describe()}
        interface |= {"is_multi_label": run.predictor.is_multi_label} | write_onnx(
            run.predictor.model, steps, folder / GRAPH
        )
        steps.save(folder)
        if test is not None:
            quantise(folder / GRAPH)
            write_json(folder / INTERFACE, interface | {"int8": {}})
            run.predictor.model.to(run.predictor.device)
            interface["int8"] = audited(run, ExportedPredictor(folder), test)
        write_json(folder / INTERFACE, interface)
        write_text(folder / "README.md", model_card(run.result, interface))
    return interface
