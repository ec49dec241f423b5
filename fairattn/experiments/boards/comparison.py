"""comparison.json: which runs of a `compare` folder stand for which entry, and which failed."""

from pathlib import Path
from typing import Any

from fairattn.errors import FairattnError
from fairattn.support.files import check_format, read_json, write_json

FORMAT = 1
NAME = "comparison.json"


def read_comparison(folder: Path) -> dict[str, dict[str, Any]]:
    """By entry: its `trials` (folder: overrides), the `chosen` and the `group_chosen` one, and its `failures`."""
    path = folder / NAME
    if not path.is_file():
        return {}
    content = read_json(path)
    check_format(content, FORMAT, path)
    entries = content.get("entries")
    keys = {"trials", "chosen", "group_chosen", "failures"}
    if not isinstance(entries, dict) or not all(isinstance(e, dict) and keys <= set(e) for e in entries.values()):
        raise FairattnError(f"{path} is damaged. Delete it and run the same compare command again.")
    return entries


def record_entry(folder: Path, name: str, entry: dict[str, Any]) -> None:
    write_json(folder / NAME, {"format": FORMAT, "entries": read_comparison(folder) | {name: entry}})
