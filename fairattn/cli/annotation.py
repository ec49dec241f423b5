import shlex
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import AsJson, Encoding
from fairattn.cli.output import show, show_or_dump


def _of_a_table(about: str, form: str = "COLUMN") -> typer.models.OptionInfo:
    return typer.Option(metavar=form, help=f"For a table: {about}")


def annotate(
    run: Annotated[Path, typer.Argument(help="A run of `fit` or `repair`, or a table of any model's predictions.")],
    out: Annotated[Path, typer.Option(help="A folder for the sheet. That of an earlier sheet gets a further round.")],
    changes: Annotated[list[str] | None, typer.Argument(help="data.root=PATH, if the run's data have moved.")] = None,
    attribute: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A,B", help="What to ask, and its values. Repeat it for more.")
    ] = None,
    rows: Annotated[int, typer.Option(help="How many rows to draw.")] = 200,
    seed: Annotated[int, typer.Option(help="Another one draws other rows.")] = 0,
    input: Annotated[list[str] | None, _of_a_table("the texts or pictures to show.  [default: text or image]")] = None,
    label: Annotated[list[str] | None, _of_a_table("the true classes, as in `audit`.")] = None,
    prediction: Annotated[list[str] | None, _of_a_table("the predicted classes.")] = None,
    score: Annotated[list[str] | None, _of_a_table("scores for the positive class.")] = None,
    against: Annotated[list[str] | None, _of_a_table("another model's predictions or scores.")] = None,
    unit: Annotated[str | None, _of_a_table("who or what each row is of.")] = None,
    positive: Annotated[str | None, _of_a_table("the class that the scores speak for.", "CLASS")] = None,
    threshold: Annotated[float | None, _of_a_table("the score from which a row is positive.", "FLOAT")] = None,
    label_threshold: Annotated[float | None, _of_a_table("the same, for labels that are shares.", "FLOAT")] = None,
    separator: Annotated[str | None, _of_a_table("what joins a cell's labels, or `none`.", "TEXT")] = None,
    encoding: Encoding = None,
) -> None:
    """Choose the test rows whose groups tell most, and write a sheet on which someone gives them."""
    from fairattn.workflows.annotation.annotate import add_round
    from fairattn.workflows.annotation.draw import typed_attributes

    columns = {"input": input, "label": label, "prediction": prediction, "score": score, "against": against}
    options = {"unit": unit, "positive": positive, "threshold": threshold, "label_threshold": label_threshold}
    options |= {"separator": separator, "encoding": encoding}
    attributes = typed_attributes(attribute or ())
    written = add_round(run, attributes, rows, out, seed, {**columns, **options}, overrides=changes or ())
    command = ["fairattn", "verify" if run.is_dir() else "audit", str(run), "--groups", str(out)]
    command += [
        word for name, given in columns.items() if name != "input" for c in given or () for word in (f"--{name}", c)
    ]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]
    show(written, "Then run:", shlex.join(command))


def verify(
    run: Annotated[Path, typer.Argument(help="A run of `fit` or `repair`.")],
    groups: Annotated[Path, typer.Option(help="A filled sheet's folder, or any table of `id` and group columns.")],
    sensitive: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Only this attribute.  [default: all, crossed]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give a run its verdict from the groups of some test rows. The report and model/ follow it."""
    from fairattn.reports.summary import run_summary
    from fairattn.workflows.annotation.verify import verified

    result, _ = verified(run, groups, sensitive or ())
    show_or_dump(result.record, as_json, lambda: run_summary(result))
