from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import AsJson, Encoding
from fairattn.cli.output import show_or_dump
from fairattn.errors import FairattnError
from fairattn.reports.audit_tables import audit_parts, gate_sentence
from fairattn.reports.labels import audited_labels
from fairattn.support.console import note
from fairattn.support.files import write_text
from fairattn.support.ownership import check_writable


def _option(form: str, about: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=form, help=about)


_column = partial(_option, "COLUMN")


def audit(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, JSONL, Parquet or xlsx table.")],
    sensitive: Annotated[list[str] | None, _column("A column of groups. Repeat it for intersections.")] = None,
    groups: Annotated[
        Path | None, typer.Option(help="The groups of some rows: a filled sheet's folder, or a table with `id`.")
    ] = None,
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
    require_interval: Annotated[
        list[str] | None, _option("LIMIT", "The same, for the figure's whole 95% interval.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Also write a self-contained page with plots.")] = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Measure the fairness of any model's predictions or scores, with 95% intervals."""
    from fairattn.metrics.requirements import Requirement
    from fairattn.workflows.audit import Request
    from fairattn.workflows.audit_labels import Columns, audit_file

    if not (sensitive or groups):
        raise FairattnError(
            "Name a column of groups with --sensitive. If the table has none, `fairattn annotate` chooses a few rows "
            "to label, and --groups takes their sheet."
        )
    limits = [Requirement.parse(text) for text in require or []]
    limits += [Requirement.parse(text, on_interval=True) for text in require_interval or []]
    if html is not None:
        check_writable(html, "audit page", "--html")
    request = Request(
        sensitive=sensitive or (),
        positive=positive,
        threshold=threshold,
        label_threshold=label_threshold,
        each=each,
        bins=bins or (),
        where=where or (),
        unit=unit,
        unknown=unknown or (),
        classes=classes,
        encoding=encoding,
    )
    columns = Columns(label or (), prediction or (), score or (), against or (), separator)
    if groups is None:
        result = audit_file(file, request, columns, limits)
    else:
        from fairattn.workflows.annotation.audit import audit_with_groups

        result = audit_with_groups(file, request, columns, limits, groups)
    checks = result["requirements"]
    show_or_dump(result, as_json, lambda: (audited_labels if "labels" in result else audit_parts)(result))
    if html is not None:
        from fairattn.reports.audit_page import audit_page

        write_text(html, audit_page(result, file.name))
        note(f"Written: {html}")
    if not all(check["passed"] for check in checks):
        note(gate_sentence(checks))
        raise typer.Exit(1)
