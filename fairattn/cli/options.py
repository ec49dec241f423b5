"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Plugins = Annotated[list[Path] | None, typer.Option("--plugin", help="A Python file that registers your own methods.")]
TrustRemoteCode = Annotated[bool, typer.Option("--trust-remote-code", help="Run the code that comes with a hub model.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
