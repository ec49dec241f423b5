"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Plugins = Annotated[list[Path] | None, typer.Option("--plugin", help="A Python file that registers your own methods.")]
TrustRemoteCode = Annotated[bool, typer.Option("--trust-remote-code", help="Run the code that comes with a hub model.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Run = Annotated[Path, typer.Argument(help="A run folder, or its model.")]
Inputs = Annotated[
    list[str], typer.Argument(help="Pictures, folders of them, tables, text files, or a text in quotes.")
]
Columns = Annotated[list[str] | None, typer.Option("--column", help="A table's input column, if not as in training.")]
SkipBroken = Annotated[bool, typer.Option("--skip-broken", help="Leave out pictures that cannot be read.")]
DataChanges = Annotated[list[str] | None, typer.Argument(help="Other column names, such as data.sensitive=age.")]
