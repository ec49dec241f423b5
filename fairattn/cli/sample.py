from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import Run
from fairattn.cli.output import show


def sample(
    run: Run,
    out: Annotated[Path, typer.Option(help="A new folder for pictures, a CSV file for numbers, or a .npy file.")],
    count: Annotated[int, typer.Option(min=1, max=10_000_000)] = 100,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Draw samples from a trained generator."""
    from fairattn.workflows import sample as workflow

    workflow.sample(run, count, seed, out)
    show(f"Written: {out}")
