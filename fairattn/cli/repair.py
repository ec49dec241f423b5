from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import (
    Encoding,
    InputColumns,
    MaxAccuracyLoss,
    Objective,
    OperatingPoint,
    Sensitive,
    SkipBroken,
    Target,
    TrustRemoteCode,
    UseGroups,
    group_rows,
)
from fairattn.cli.output import show


def repair(
    model: Annotated[str, typer.Argument(help="A Hugging Face or timm classifier, a peft adapter, or a run.")],
    data: Annotated[str, typer.Argument(help="Labelled rows that it did not train on, in any form that `fit` reads.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Recipe keys, such as model.encoder=NAME.")] = None,
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("runs/repair"),
    target: Target = None,
    inputs: InputColumns = None,
    sensitive: Sensitive = None,
    use_groups: UseGroups = None,
    objective: Objective = None,
    operating_point: OperatingPoint = None,
    max_accuracy_loss: MaxAccuracyLoss = None,
    skip_broken: SkipBroken = False,
    encoding: Encoding = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Make a trained model fairer, and give a verdict against the original. The same command resumes it."""
    rows = group_rows(use_groups)

    from fairattn.reports.summary import run_summary
    from fairattn.workflows import repair as workflow

    result = workflow.repair(
        model,
        data,
        out=out,
        target=target,
        inputs=inputs or [],
        sensitive=sensitive or [],
        use_groups=rows,
        objective=objective,
        operating_point=operating_point,
        max_accuracy_loss=max_accuracy_loss,
        settings=overrides or [],
        skip_broken=skip_broken,
        encoding=encoding,
        trust_remote_code=trust_remote_code,
    )
    show(*run_summary(result))
