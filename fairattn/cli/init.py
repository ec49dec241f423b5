import shlex
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import DataChanges, Encoding, SkipBroken
from fairattn.cli.output import show


def init(
    data: Annotated[str, typer.Argument(help="A table, a folder of tables or pictures, or a hub data set.")],
    changes: DataChanges = None,
    out: Annotated[Path, typer.Option(help="The recipe to write.")] = Path("recipe.yaml"),
    target: Annotated[str | None, typer.Option(help="The column of classes.")] = None,
    inputs: Annotated[list[str] | None, typer.Option("--input", help="A column of texts or image paths.")] = None,
    sensitive: Annotated[list[str] | None, typer.Option(help="A column of groups, for the audit.")] = None,
    skip_broken: SkipBroken = False,
    encoding: Encoding = None,
) -> None:
    """Look at your data and write a recipe for them."""
    from fairattn.workflows.init import write_recipe

    section = write_recipe(data, out, target, inputs or [], sensitive or [], skip_broken, encoding, changes or [])
    texts = section.get("text") or [section.get("image") or "the pictures"]
    show(
        f"Input: {texts if isinstance(texts, str) else ', '.join(map(str, texts))}. "
        f"Target: {section.get('target', 'the folder')}. Audited by: {', '.join(section['sensitive']) or 'nothing'}.",
        f"Check {out}, then run: fairattn train {shlex.quote(str(out))}",
    )
