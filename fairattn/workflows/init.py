"""`init`: look at a user's data and write a commented recipe for them."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.sources import load_splits
from fairattn.data.splits import Splits
from fairattn.errors import FairattnError
from fairattn.files import write_text
from fairattn.settings import checked
from fairattn.tasks.data_description import announce, describe_data
from fairattn.tasks.guess import guess_data
from fairattn.tasks.recipe_files import data_changes
from fairattn.tasks.starter import PICTURE_SIZE, starter_sections


def _quoted(value: Any) -> str:
    # JSON is YAML, and leaves a column's name no way out of its quotes or its comment.
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(value, ensure_ascii=False))


def _recipe_text(section: dict[str, Any], others: list[str], splits: Splits, out: Path) -> str:
    if section["root"] is not None and not Path(section["root"]).is_absolute():
        section = section | {"root": os.path.relpath(section["root"], out.parent)}
    values = {key: value for key, value in section.items() if value is not None}
    comments = {
        "target": f"classes: {_quoted(splits.classes[:8])}",
        "sensitive": "read only by the audit, unless method.group_rows allows more"
        + (f"; it could also be {_quoted(others[:8])}" if others else ""),
        "positive": "the class whose misses equal opportunity counts",
        "split_column": "says which split each row is in; false draws them instead",
        "bins": "the edges at which numbers are cut into ranges",
        "image_size": "a multiple of 14; 224 sees more and takes five times as long",
        "skip_broken_images": "true leaves out pictures that cannot be read",
    }
    if splits.positive is not None:
        values["positive"] = splits.positive
    if not (is_text := splits.train.inputs.kind == "text"):
        values.setdefault("image_size", PICTURE_SIZE)
    lines = [
        f"  {key}: {_quoted(value)}" + (f" # {comments[key]}" if key in comments else "")
        for key, value in values.items()
    ]
    rest = starter_sections(is_text, len(splits.train))
    return "\n".join(
        ["# Run it with `fairattn train`. Check the columns first: they are guesses.", "data:", *lines, rest]
    )


def write_recipe(
    data: str,
    out: Path,
    target: str | None,
    inputs: Sequence[str],
    sensitive: Sequence[str],
    skip_broken: bool,
    encoding: str | None = None,
    overrides: Sequence[str] = (),
) -> dict[str, Any]:
    """Gives the recipe's `data` section, which has been tried."""
    if out.exists():
        raise FairattnError(f"{out} exists already. Choose another --out, or delete it.")
    given = data_changes(overrides, "`init`")
    section, others = guess_data(
        data, target=target, inputs=inputs, sensitive=sensitive, skip_broken=skip_broken, encoding=encoding, given=given
    )
    splits = load_splits(checked(DataConfig, section, "data"))
    announce(describe_data(splits))
    write_text(out, _recipe_text(section, others, splits, out))
    return section
