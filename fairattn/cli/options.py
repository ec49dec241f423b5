"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from fairattn.errors import FairattnError

Plugins = Annotated[list[Path] | None, typer.Option("--plugin", help="A Python file that registers your own methods.")]
TrustRemoteCode = Annotated[bool, typer.Option("--trust-remote-code", help="Run the code that comes with a hub model.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Run = Annotated[Path, typer.Argument(help="A run folder, or its model.")]
Model = Annotated[str, typer.Argument(help="A run folder, its model or its export, or a classifier's folder or name.")]
Inputs = Annotated[
    list[str], typer.Argument(help="Pictures, folders of them, tables, text files, or a text in quotes.")
]
Columns = Annotated[list[str] | None, typer.Option("--column", help="A table's input column, if not as in training.")]
SkipBroken = Annotated[bool, typer.Option("--skip-broken", help="Leave out pictures that cannot be read.")]
Encoding = Annotated[
    str | None, typer.Option(help="A table's encoding, such as cp1251, if it is not UTF-8, UTF-16 or Windows-1252.")
]
DataChanges = Annotated[list[str] | None, typer.Argument(help="Keys of a recipe's data, such as data.sensitive=age.")]
Target = Annotated[
    list[str] | None,
    typer.Option(help="The column of classes or of lists. Repeat it for labels in columns of 0 and 1."),
]
InputColumns = Annotated[list[str] | None, typer.Option(help="A column of texts or image paths.")]
Sensitive = Annotated[list[str] | None, typer.Option(help="A column of groups, for the audit.")]
Groups = Annotated[
    Path | None, typer.Option(help="The groups of some rows: a filled sheet's folder, or a table with `id`.")
]
RequireInterval = Annotated[
    list[str] | None, typer.Option(metavar="LIMIT", help="The same, for the figure's whole 95% interval.")
]
Html = Annotated[Path | None, typer.Option(help="Also write a self-contained page with plots.")]


def keywords(parameters: dict[str, Any]) -> dict[str, Any]:
    """A command's parameters for the function that it calls, whose own defaults hold for the options left out."""
    return {name: value for name, value in parameters.items() if value is not None and name != "as_json"}


class ArgumentsFirst(TyperCommand):
    """In `--generated a b`, b would silently become one of the command's own paths."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = {name for parameter in self.params if parameter.multiple for name in parameter.opts}
        words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
        for option, following in zip(words, words[2:], strict=False):
            if option in repeatable and not following.startswith("-"):
                raise FairattnError(
                    f"{option} takes one path, so {following!r} is unclear. Repeat {option} for each of its paths, "
                    "and put the others first."
                )
        return super().parse_args(ctx, args)
