from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.output import show


def demo(out: Annotated[Path, typer.Option(help="The folder for the demo's runs.")] = Path("runs/demo")) -> None:
    """See a small model take a shortcut, and what mends it. Downloads nothing."""
    from fairattn.workflows.demo import run_demo

    show(*run_demo(out))
