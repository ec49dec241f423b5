from typing import Annotated

import typer

from fairattn.cli.output import show
from fairattn.errors import FairattnError, suggestion
from fairattn.reports.tables import Table

cache = typer.Typer(help="List or clear the feature cache.", rich_markup_mode=None)


@cache.callback(invoke_without_command=True)
def by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_entries()


@cache.command("list")
def list_entries() -> None:
    """Show what the cache holds, and its bound."""
    from fairattn.training.encoding import room
    from fairattn.training.encoding.cache import entries, features_folder

    stored = entries()
    rows = [
        [e["key"], str(e["title"]), f"{e['rows']:,}", f"{e['bytes'] / 1e9:.2f}", f"{e['filled']:.0%}"] for e in stored
    ]
    tables = [Table(["Key", "Model, split", "Rows", "GB", "Filled"], rows, text_columns=2)] if stored else []
    taken = sum(file.st_size for file in room.stored_in(features_folder()).values())
    bound = f"Tokens take {taken / 1e9:.2f} GB of at most {room.bound() / 1e9:g} GB. FAIRATTN_CACHE_GB sets that bound."
    show(*tables, f"{len(stored)} entries in {features_folder()}", bound)


@cache.command()
def clear(
    keys: Annotated[list[str] | None, typer.Argument(help="Keys from `cache list`.  [default: all]")] = None,
) -> None:
    """Delete cached features. Runs that need them encode them again."""
    from fairattn.training.encoding import cache as store

    known = [entry["key"] for entry in store.entries()]
    for key in set(keys or []) - set(known):
        raise FairattnError(f"The cache has no entry {key!r}. {suggestion(key, known) if known else 'It is empty.'}")
    kept = [key for key in keys or known if not store.clear(key)]
    show(f"Deleted {len(keys or known) - len(kept)} entries.", *(f"Kept {key}: a run is filling it." for key in kept))
