from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import Plugins, TrustRemoteCode
from fairattn.cli.output import show


def train(
    recipe: Annotated[str, typer.Argument(help="A YAML file, or a packaged recipe such as celeba/fair.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Changes to it, such as train.seed=1.")] = None,
    out: Annotated[Path | None, typer.Option(help="The run folder.  [default: runs/RECIPE]")] = None,
    plugin: Plugins = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Train, select and test a model. The same command resumes it."""
    from fairattn.tasks.recipe_files import default_folder, read_recipe

    content = read_recipe(recipe, overrides or [])

    from fairattn.reports.summary import run_summary
    from fairattn.tasks.plugins import load_plugin
    from fairattn.tasks.recipe import load_recipe
    from fairattn.workflows.train import run_recipe

    for path in plugin or []:
        load_plugin(path)
    result = run_recipe(load_recipe(content), out or default_folder(recipe), trust_remote_code=trust_remote_code)
    show(*run_summary(result))
