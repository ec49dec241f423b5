"""`export`: a folder with the ONNX model, its preprocessing and its model card."""

from pathlib import Path

from fairattn.extras import require
from fairattn.files import replacing, write_json, write_text
from fairattn.models.export.exported import FORMAT, GRAPH, INTERFACE
from fairattn.models.export.onnx_export import write_onnx
from fairattn.ownership import check_writable
from fairattn.reports.card import model_card
from fairattn.workflows.trained_run import TrainedRun


def export(path: Path, out: Path) -> float:
    """Gives the largest difference from torch that the check found."""
    require("onnx", "Export")
    check_writable(out, "folder")
    run = TrainedRun(path)
    steps = run.predictor.preprocessing
    with replacing(out.absolute()) as folder:
        folder.mkdir()
        interface = {"format": FORMAT, "classes": run.predictor.classes, "preprocessing": steps.describe()}
        interface["is_multi_label"] = run.predictor.is_multi_label
        checked = write_onnx(run.predictor.model, steps, folder / GRAPH)
        steps.save(folder)
        write_json(folder / INTERFACE, interface | checked)
        write_text(folder / "README.md", model_card(run.result, interface | checked))
    return checked["largest_difference"]
