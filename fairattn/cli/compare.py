import os
import re
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.leaderboard import leaderboard
from fairattn.cli.options import Plugins, TrustRemoteCode
from fairattn.errors import FairattnError


def compare(
    recipes: Annotated[list[str], typer.Argument(help="Recipes, and changes to all of them such as data.root=DIR.")],
    out: Annotated[Path, typer.Option(help="The folder for all the runs.")],
    seeds: Annotated[str, typer.Option(help="The seeds, with commas between.")] = "0,1,2",
    grid: Annotated[list[str] | None, typer.Option(help="KEY=A,B for all recipes, or NAME:KEY=A,B for one.")] = None,
    plugin: Plugins = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Train recipes over seeds and make their leaderboard. Finished runs are skipped."""
    from fairattn.tasks.plugins import load_plugin
    from fairattn.workflows import compare as workflow

    if not re.fullmatch(r"\s*\d{1,9}(\s*,\s*\d{1,9})*\s*", seeds):
        raise FairattnError(f"Cannot read --seeds {seeds!r}. Write whole numbers with commas between, as in 0,1,2.")
    for path in plugin or []:
        load_plugin(path)
    overrides = [word for word in recipes if "=" in word and not os.path.isfile(word)]  # noqa: PTH113  (never raises)
    entries = workflow.entries_from([word for word in recipes if word not in overrides], overrides, grid or [])
    failures = workflow.compare(entries, [int(seed) for seed in seeds.split(",")], out, trust_remote_code)
    if os.environ.get("RANK", "0") == "0" and any(out.rglob("result.json")):
        leaderboard(out)
    if failures:
        name, message = next(iter(failures.items()))
        raise FairattnError(f"{len(failures)} of the runs failed, the first being {name}. {message}")
