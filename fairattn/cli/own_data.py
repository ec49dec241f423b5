"""From a user's own data or model to a verdict."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import (
    DataChanges,
    Encoding,
    InputColumns,
    MaxAccuracyLoss,
    Objective,
    OperatingPoint,
    Protect,
    Sensitive,
    SkipBroken,
    Target,
    TrustRemoteCode,
    UseGroups,
    group_rows,
)
from fairattn.cli.output import show


def fit(
    data: Annotated[str, typer.Argument(help="A table, a folder of tables or pictures, or a hub data set.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Recipe keys, such as model.name=NAME.")] = None,
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("runs/fit"),
    target: Target = None,
    inputs: InputColumns = None,
    sensitive: Sensitive = None,
    protect: Protect = None,
    use_groups: UseGroups = None,
    objective: Objective = None,
    operating_point: OperatingPoint = None,
    max_accuracy_loss: MaxAccuracyLoss = None,
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Also train the encoder itself.")] = False,
    time_limit: Annotated[str | None, typer.Option(help="Such as 10m. Rows are left out to keep it.")] = None,
    skip_broken: SkipBroken = False,
    encoding: Encoding = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """From your data to a fairer model, a plain one and a verdict. The same command resumes it."""
    rows = group_rows(use_groups)

    from fairattn.reports.summary import run_summary
    from fairattn.workflows import fit as workflow

    result = workflow.fit(
        data,
        target=target,
        input=inputs,
        sensitive=sensitive,
        protect=protect,
        use_groups=rows,
        out=out,
        objective=objective,
        operating_point=operating_point,
        max_accuracy_loss=max_accuracy_loss,
        fine_tune=fine_tune,
        time_limit=time_limit,
        settings=overrides or [],
        skip_broken=skip_broken,
        encoding=encoding,
        trust_remote_code=trust_remote_code,
    )
    show(*run_summary(result))


def repair(
    model: Annotated[str, typer.Argument(help="A Hugging Face or timm classifier, a peft adapter, or a run.")],
    data: Annotated[str, typer.Argument(help="Labelled rows that it did not train on, in any form that `fit` reads.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Recipe keys, such as model.encoder=NAME.")] = None,
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("runs/repair"),
    target: Target = None,
    inputs: InputColumns = None,
    sensitive: Sensitive = None,
    protect: Protect = None,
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
        input=inputs,
        sensitive=sensitive,
        protect=protect,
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


def attributes() -> None:
    """Print the built-in attributes of --protect. To replace one, give its line with your own words."""
    from fairattn.groups.named.attributes import built_in

    for kind, is_text in (("pictures", False), ("English texts", True)):
        show(f"For {kind} (model-labelled):", *(f"  {named}" for named in built_in(is_text)))


def init(
    data: Annotated[str, typer.Argument(help="A table, a folder of tables or pictures, or a hub data set.")],
    changes: DataChanges = None,
    out: Annotated[Path, typer.Option(help="The recipe to write.")] = Path("recipe.yaml"),
    target: Target = None,
    inputs: InputColumns = None,
    sensitive: Sensitive = None,
    skip_broken: SkipBroken = False,
    encoding: Encoding = None,
) -> None:
    """Look at your data and write a recipe for them."""
    from fairattn.experiments.init import write_recipe

    section = write_recipe(data, out, target, inputs or [], sensitive or [], skip_broken, encoding, changes or [])
    texts = section.get("text") or [section.get("image") or "the pictures"]
    show(
        f"Input: {texts if isinstance(texts, str) else ', '.join(map(str, texts))}. "
        f"Target: {section.get('target') or ', '.join(section.get('labels', ['the folder']))}. "
        f"Audited by: {', '.join(section['sensitive']) or 'nothing'}.",
        f"Check {out}, then run: fairattn train {shlex.quote(str(out))}",
    )
