from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import Columns, Inputs, Run, SkipBroken
from fairattn.cli.output import show


def recalibrate(
    run: Run,
    inputs: Inputs,
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    column: Columns = None,
    skip_broken: SkipBroken = False,
) -> None:
    """Estimate a model's debiasing statistics again, on unlabelled data."""
    from fairattn.tasks.trained_run import TrainedRun
    from fairattn.workflows import diagnose as workflow

    workflow.recalibrate(TrainedRun(run), inputs, column or [], skip_broken, out)
    show(f"Written: {out}. The run's audit does not hold for this model; `fairattn evaluate` makes a new one.")
