"""Where the trials of a grid keep the earlier stages that they train once and each pay for."""

from pathlib import Path
from typing import NamedTuple


class SharedStages(NamedTuple):
    folder: Path
    run: object
