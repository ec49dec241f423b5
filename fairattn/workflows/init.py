"""`init`: look at a user's data and write a commented recipe for them."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.folders import split_folders
from fairattn.data.sources import load_splits
from fairattn.data.splits import Splits
from fairattn.data.survey import Column, Survey, survey
from fairattn.errors import FairattnError, listing, suggestion
from fairattn.files import write_text
from fairattn.tasks.data_description import announce, describe_data

TARGET_WORDS = {"label", "labels", "target", "class", "y", "category", "outcome"}
SENSITIVE_WORDS = {"gender", "sex", "male", "female", "women", "race", "ethnicity", "religion", "age", "nationality"}
SENSITIVE_WORDS |= {"disability", "dialect", "skin", "sensitive", "group", "protected"}
FEWEST_STEPS, MOST_EPOCHS, BATCH_SIZE = 400, 20, 32

_FOR_TEXTS = """\
model:
  name: sentence-transformers/all-MiniLM-L6-v2 # small and English; any Hugging Face encoder's name or folder will do
  debias: false # true gives the last layer debiased attention
  freeze: 3 # the lower layers run once, into a cache; false trains them all
method:
  name: poe # discounts single words, which may be real evidence; always compare with method.name=erm
train:
  epochs: {epochs}
  batch_size: {batch_size}
  lr: 2e-4
  max_grad_norm: 1
"""
_FOR_IMAGES = """\
  image_size: 98 # a multiple of 14; 224 sees more and takes five times as long
model:
  name: facebook/dinov2-small # any timm or Hugging Face image model will do
  debias: false # debiased attention trains a layer: true, with `freeze: true` and `use: sampling`
  freeze: all # the encoder runs once, into a cache
  pool: native
method:
  name: xrm # infers groups without labels; train with method.name=erm too, to see what it gains and costs
  use: head
train: # for methods that train by steps
  epochs: {epochs}
  batch_size: {batch_size}
  lr: 1e-3
"""


def _named(found: Survey, names: Sequence[str]) -> list[Column]:
    for name in names:
        if found.column(name) is None:
            known = [column.name for column in found.columns]
            raise FairattnError(f"The data have no column {name!r}. {suggestion(name, known) if known else ''}".strip())
    return [column for name in names if (column := found.column(name))]


def _inputs(found: Survey, free: list[Column], chosen: Sequence[str]) -> dict[str, Any]:
    usable = [column for column in free if "train" in column.splits]
    columns = _named(found, chosen) or [c for c in usable if c.is_image] or [c for c in usable if c.is_text]
    if not 1 <= len(columns) <= (1 if any(column.is_image for column in columns) else 2):
        seen = f"each of {listing(c.name for c in columns)} could be" if columns else "no column seems to be"
        raise FairattnError(
            f"The input is one column of image paths, or one or two of text, and {seen} it. Choose with --input. "
            f"The columns are {listing((column.name for column in found.columns), 40)}."
        )
    return {"image": columns[0].name} if columns[0].is_image else {"text": [column.name for column in columns]}


def _target(categories: list[Column]) -> Column:
    known = [column for column in categories if "train" in column.splits]
    neutral = [column for column in known if not column.words & SENSITIVE_WORDS]
    for candidates in ([column for column in neutral if column.words & TARGET_WORDS], neutral, known):
        if len(candidates) == 1:
            return candidates[0]
    seen = f"each of {listing(column.name for column in known)} could be" if known else "no column seems to be"
    raise FairattnError(f"The target is a column of classes, and {seen} it. Choose with --target.")


def _has_class_folders(found: Survey) -> bool:
    if found.source != "folder" or found.root is None:
        return False
    return sum(path.is_dir() for path in split_folders(found.root)["train"].iterdir()) > 1


def _data_section(
    found: Survey, target: str | None, inputs: Sequence[str], sensitive: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The section, and the other columns that could be groups."""
    given = _named(found, [*filter(None, [target]), *inputs, *sensitive])
    free = [column for column in found.columns if column not in given]
    section: dict[str, Any] = {"name": found.source, "root": found.root}
    if found.source != "folder":
        section |= _inputs(found, free, inputs)
    categories = [column for column in free if column.is_category]
    if target is not None:
        section["target"] = given[0].name
    elif not _has_class_folders(found):
        section["target"] = _target(categories).name
    others = [column for column in categories if column.name != section.get("target")]
    # A column that only the audit's rows have is there for the audit.
    likely = [column for column in others if "train" not in column.splits]
    likely = likely or [column for column in others if column.words & SENSITIVE_WORDS and len(column.distinct) <= 20]
    section["sensitive"] = [column.name for column in _named(found, sensitive) or likely[:1]]
    return section, [column.name for column in others if column.name not in section["sensitive"]]


def _quoted(value: Any) -> str:
    # JSON is YAML, and leaves a column's name no way out of its quotes or its comment.
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(value, ensure_ascii=False))


def _recipe_text(section: dict[str, Any], others: list[str], splits: Splits, out: Path) -> str:
    if section["root"] is not None and not section["root"].is_absolute():
        section = section | {"root": os.path.relpath(section["root"], out.parent)}
    values = {
        key: str(value) if isinstance(value, Path) else value for key, value in section.items() if value is not None
    }
    comments = {
        "target": f"classes: {_quoted(splits.classes[:8])}",
        "sensitive": "read only by the final audit" + (f"; it could also be {_quoted(others[:8])}" if others else ""),
        "positive": "the class whose misses equal opportunity counts",
        "skip_broken_images": "true leaves out pictures that cannot be read",
    }
    if splits.positive is not None:
        values["positive"] = splits.positive
    is_text = splits.train.inputs.kind == "text"
    lines = [
        f"  {key}: {_quoted(value)}" + (f" # {comments[key]}" if key in comments else "")
        for key, value in values.items()
    ]
    epochs = min(MOST_EPOCHS, math.ceil(FEWEST_STEPS * BATCH_SIZE / len(splits.train)))
    rest = (_FOR_TEXTS if is_text else _FOR_IMAGES).format(epochs=epochs, batch_size=BATCH_SIZE)
    return "\n".join(
        ["# Run it with `fairattn train`. Check the columns first: they are guesses.", "data:", *lines, rest]
    )


def write_recipe(
    data: str, out: Path, target: str | None, inputs: Sequence[str], sensitive: Sequence[str], skip_broken: bool
) -> dict[str, Any]:
    """Gives the recipe's `data` section, which has been tried."""
    if out.exists():
        raise FairattnError(f"{out} exists already. Choose another --out, or delete it.")
    section, others = _data_section(survey(data), target, inputs, sensitive)
    if "text" not in section:
        section["skip_broken_images"] = skip_broken
    splits = load_splits(DataConfig.model_validate(section))
    announce(describe_data(splits))
    write_text(out, _recipe_text(section, others, splits, out))
    return section
