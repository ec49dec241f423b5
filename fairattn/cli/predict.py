import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import Columns, Encoding, Inputs, SkipBroken
from fairattn.console import note, printable


def predict(
    run: Annotated[Path, typer.Argument(help="A run folder, its model, or its export.")],
    inputs: Inputs,
    out: Annotated[Path | None, typer.Option(help="The CSV file to write.  [default: stdout]")] = None,
    column: Columns = None,
    id_column: Annotated[str | None, typer.Option("--id", help="A table's column that names each row.")] = None,
    skip_broken: SkipBroken = False,
    encoding: Encoding = None,
) -> None:
    """Classify new inputs, with each class's probability."""
    from fairattn.runs.predictions import csv_rows, inert
    from fairattn.workflows import predict as workflow

    stored = workflow.open_model(run)
    rows = workflow.predict(stored, inputs, column or [], id_column, skip_broken, encoding)
    if out is None:
        csv.writer(sys.stdout, lineterminator="\n").writerows([inert(printable(cell)) for cell in row] for row in rows)
        return
    stored.check_output(out, inputs)
    with csv_rows(out) as write:
        write(rows)
    note(f"Written: {out}")
