import json
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import AsJson
from fairattn.cli.output import show
from fairattn.reports.tables import audit_summary


def audit(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, JSONL, Parquet or xlsx table.")],
    sensitive: Annotated[list[str], typer.Option(help="A column of groups. Repeat it for intersections.")],
    label: Annotated[str, typer.Option(help="The column of true classes.")] = "label",
    prediction: Annotated[str, typer.Option(help="The column of predicted classes.")] = "prediction",
    positive: Annotated[str | None, typer.Option(help="The positive class, unless it is 1 or true.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure the fairness of any model's predictions, with 95% intervals."""
    from fairattn.workflows.audit import audit_file

    result = audit_file(file, label, prediction, sensitive, positive).to_dict()
    if as_json:
        print(json.dumps(result, indent=1))
    else:
        show(*audit_summary(result))
