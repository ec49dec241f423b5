import json
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import AsJson, Columns, DataChanges, Run
from fairattn.cli.output import show


def diagnose(
    run: Run,
    data: Annotated[str | None, typer.Argument(help="A table or folder.  [default: the run's validation rows]")] = None,
    changes: DataChanges = None,
    rows: Annotated[int, typer.Option(min=2, help="The most rows to read.")] = 1000,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="DATA has no labels: measure drift only.")] = False,
    column: Columns = None,
    as_json: AsJson = False,
) -> None:
    """Measure drift and the gap in attention, and describe the inferred groups."""
    from fairattn.data.stream import path_exists
    from fairattn.reports.diagnosis import diagnosis_parts
    from fairattn.tasks.trained_run import TrainedRun
    from fairattn.workflows import diagnose as workflow

    if data is not None and "=" in data and not path_exists(data):
        changes, data = [data, *(changes or [])], None
    found = workflow.diagnose(
        TrainedRun(run), Path(data) if data else None, changes or [], rows, unlabelled, column or []
    )
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        show(*diagnosis_parts(found))
