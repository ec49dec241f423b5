from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import Columns, Inputs, Run
from fairattn.cli.output import show


def explain(
    run: Run,
    inputs: Inputs,
    against: Annotated[Path | None, typer.Option(help="A second run, to show beside the first.")] = None,
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("explanation.html"),
    column: Columns = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most inputs to show.")] = 12,
) -> None:
    """Show a model's attention over pictures or sentences."""
    from fairattn.tasks.trained_run import TrainedRun
    from fairattn.workflows import explain as workflow

    workflow.explain([TrainedRun(path) for path in (run, against) if path], inputs, column or [], limit, out)
    show(f"Written: {out}")
