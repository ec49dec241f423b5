from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import (
    Encoding,
    MaxAccuracyLoss,
    Objective,
    OperatingPoint,
    SkipBroken,
    TrustRemoteCode,
    UseGroups,
    group_rows,
)
from fairattn.cli.output import show


def fit(
    data: Annotated[str, typer.Argument(help="A table, a folder of tables or pictures, or a hub data set.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Recipe keys, such as model.name=NAME.")] = None,
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("runs/fit"),
    target: Annotated[str | None, typer.Option(help="The column of classes.")] = None,
    inputs: Annotated[list[str] | None, typer.Option("--input", help="A column of texts or image paths.")] = None,
    sensitive: Annotated[list[str] | None, typer.Option(help="A column of groups, for the audit.")] = None,
    use_groups: UseGroups = None,
    objective: Objective = None,
    operating_point: OperatingPoint = None,
    max_accuracy_loss: MaxAccuracyLoss = None,
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Also train the encoder itself.")] = False,
    skip_broken: SkipBroken = False,
    encoding: Encoding = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """From your data to a fairer model, a plain one and a verdict. The same command resumes it."""
    method = {
        "group_rows": group_rows(use_groups),
        "objective": objective,
        "operating_point": operating_point,
        "max_accuracy_loss": max_accuracy_loss,
        "fine_tune": fine_tune or None,
    }

    from fairattn.reports.summary import run_summary
    from fairattn.workflows import fit as workflow

    columns = {"target": target, "inputs": inputs or [], "sensitive": sensitive or []}
    reading = {"skip_broken": skip_broken, "encoding": encoding}
    show(*run_summary(workflow.fit(data, out, columns | reading, method, overrides or [], trust_remote_code)))
