from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import Run
from fairattn.cli.output import show


def export(
    run: Run, out: Annotated[Path | None, typer.Option(help="A new folder.  [default: RUN/onnx]")] = None
) -> None:
    """Write the model as ONNX, with its preprocessing and a model card."""
    from fairattn.workflows import export as workflow

    out = out or run / "onnx"
    show(f"In onnxruntime the logits are within {workflow.export(run, out):.1e} of torch's.", f"Written: {out}")
