from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import DataChanges, Run
from fairattn.cli.output import show


def report(
    run: Run,
    changes: DataChanges = None,
    examples: Annotated[int, typer.Option(min=0, max=50, help="Show so many rows of each inferred group.")] = 0,
    out: Annotated[Path | None, typer.Option(help="The page to write.  [default: RUN/report.html]")] = None,
) -> None:
    """Write a run's report again. It holds data only with --examples."""
    from fairattn.workflows import report as workflow

    show(f"Written: {workflow.report(run, examples, changes or [], out)}")
