import json
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import AsJson, DataChanges, Encoding, Run, SkipBroken
from fairattn.cli.output import show
from fairattn.reports.tables import audit_summary


def evaluate(
    run: Run,
    data: Annotated[Path, typer.Argument(help="A table, or a folder of pictures by class.")],
    changes: DataChanges = None,
    out: Annotated[Path | None, typer.Option(help="A CSV file for the predictions.")] = None,
    skip_broken: SkipBroken = False,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Audit a trained model on new labelled data."""
    from fairattn.tasks.trained_run import TrainedRun
    from fairattn.workflows import evaluate as workflow

    stored = TrainedRun(run)
    if out is not None:
        stored.check_output(out, [str(data)])
    audit = workflow.evaluate(stored, data, changes or [], out, skip_broken, encoding)
    if as_json:
        print(json.dumps(audit, indent=1))
    else:
        show(*audit_summary(audit))
