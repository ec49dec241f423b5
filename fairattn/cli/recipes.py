from typing import Annotated

import typer

from fairattn.cli.output import show


def recipes(name: Annotated[str | None, typer.Argument(help="A recipe to print, to copy and edit.")] = None) -> None:
    """List the packaged recipes, or print one with what it extends filled in."""
    from fairattn.tasks.recipe_files import dump_yaml, packaged_files, packaged_recipes, read_recipe

    files = packaged_files()
    if name is None:
        show("\n".join(files))
    elif name in files and name not in packaged_recipes():
        show(files[name].read_text().strip())
    else:
        show(dump_yaml(read_recipe(name)).strip())
