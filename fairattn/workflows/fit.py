"""`fit`: from a user's data to a fairer model, a plain one and a verdict."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairattn.data.sources import load_splits
from fairattn.errors import FairattnError
from fairattn.runs.result import Result
from fairattn.tasks.guess import guess_data
from fairattn.tasks.recipe import Recipe, load_recipe
from fairattn.tasks.recipe_files import merged, parse_overrides, parse_yaml, with_method_options
from fairattn.tasks.starter import PICTURE_ENCODER, PICTURE_SIZE, starter_sections
from fairattn.workflows.train import run_recipe


def fit(
    data: str,
    out: Path,
    columns: Mapping[str, Any],
    method: Mapping[str, Any],
    overrides: Sequence[str] = (),
    trust_remote_code: bool = False,
) -> Result:
    """`columns` are the options of `guess_data`, and `method` the keys that flags set, or None."""
    changes = parse_overrides(overrides)
    given, settings = changes.pop("data", {}), changes.get("method", {})
    if not isinstance(given, dict) or not isinstance(settings, dict) or {"task", "extends"} & set(changes):
        raise FairattnError("`fit` takes changes such as train.seed=1. For another task or recipe, use `train`.")
    if str(settings.get("name", "auto")).casefold() != "auto":
        raise FairattnError("`fit` runs the method auto. For another, write a recipe with `init`, and `train` it.")
    changes = with_method_options(changes, method)
    section, _ = guess_data(data, given=given, **columns)

    def recipe(train_rows: int) -> Recipe:
        content = parse_yaml(starter_sections(bool(section.get("text")), train_rows), "The recipe")
        content = merged(content, changes)
        is_small = isinstance(content["model"], dict) and content["model"].get("name") == PICTURE_ENCODER
        return load_recipe(content | {"data": ({"image_size": PICTURE_SIZE} if is_small else {}) | section})

    splits = load_splits(recipe(1).data)  # so a wrong key is named before the data are read
    return run_recipe(recipe(len(splits.train)), out, rows=splits, trust_remote_code=trust_remote_code)
