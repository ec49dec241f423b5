from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import AsJson, Encoding, Groups, Html, RequireInterval, keywords
from fairattn.cli.output import show_audit


def _option(form: str, about: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=form, help=about)


_column = partial(_option, "COLUMN")


def audit(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, JSONL, Parquet or xlsx table.")],
    sensitive: Annotated[list[str] | None, _column("A column of groups. Repeat it for intersections.")] = None,
    groups: Groups = None,
    label: Annotated[
        list[str] | None, _column("The true classes, or lists of labels. Repeat it for several.  [default: label]")
    ] = None,
    prediction: Annotated[
        list[str] | None, _column("The predicted classes, for each --label.  [default: prediction]")
    ] = None,
    positive: Annotated[str | None, typer.Option(help="The positive class, unless it is 1 or true.")] = None,
    score: Annotated[list[str] | None, _column("Scores for the positive class. They add AUCs and calibration.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="A row is predicted positive from this score on. 0.5 for probabilities.")
    ] = None,
    label_threshold: Annotated[
        float | None, typer.Option(help="For labels that are shares: a row is positive from this one on.")
    ] = None,
    each: Annotated[bool, typer.Option("--each", help="Take sensitive columns one at a time, not crossed.")] = False,
    bins: Annotated[list[str] | None, _option("COLUMN=EDGES", "Cut a column into ranges, such as age=30,50.")] = None,
    where: Annotated[list[str] | None, _option("COLUMN=VALUES", "Keep some rows, such as race=Asian,Other.")] = None,
    against: Annotated[list[str] | None, _column("Another model's predictions or scores, to compare with.")] = None,
    unit: Annotated[
        str | None, _column("Who or what each row is of, or `none`. The intervals count these.  [default: a guess]")
    ] = None,
    unknown: Annotated[
        list[str] | None, _option("VALUE", "A sensitive value that means no known group, such as -1.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(help="Every class, such as a,b,c, where labels and predictions rightly differ.")
    ] = None,
    separator: Annotated[
        str | None, typer.Option(help="What joins a cell's labels, or `none`.  [default: a guess]")
    ] = None,
    require: Annotated[
        list[str] | None, _option("LIMIT", 'Exit with 1 unless a value meets a limit: "equalized_odds<=0.1".')
    ] = None,
    require_interval: RequireInterval = None,
    html: Html = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Measure the fairness of any model's predictions or scores, with 95% intervals."""
    given = keywords(locals())

    from fairattn.workflows.audit import audit_file

    show_audit(audit_file(**given), as_json, html)
