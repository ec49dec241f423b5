"""Checking a recipe against its task and its method."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import Field

from fairattn.data.config import FROM_PYTHON, DataConfig, PointsConfig
from fairattn.data.loading import reader_for
from fairattn.errors import FairattnError
from fairattn.experiments.recipe_files import RecipeSource, read_recipe
from fairattn.experiments.registry import method_named
from fairattn.experiments.tasks import task_named
from fairattn.runs.recipe import FORMAT, Recipe, checked_recipe
from fairattn.settings.sections import Settings, checked
from fairattn.support.files import check_format


class _Outline(Settings):
    format: int = FORMAT
    task: str = "classification"
    extends: None = None  # resolved before this; here so that a misspelling finds it
    data: Any = Field(default_factory=dict)
    model: Any = Field(default_factory=dict)
    method: Any = Field(default_factory=dict)
    train: Any = Field(default_factory=dict)
    score: Any = Field(default_factory=dict)


def load_recipe(source: RecipeSource, overrides: Iterable[str] = (), *, has_data: bool = False) -> Recipe:
    """Check everything that can be checked before a download. With `has_data`, Python code brings the data."""
    content = read_recipe(source, overrides)
    if "format" in content:
        check_format(content, FORMAT, Path(source) if isinstance(source, str | Path) else Path("The recipe"))
    outline = checked(_Outline, {key: value for key, value in content.items() if value is not None}, "")
    task, sections = task_named(outline.task), dict(outline)
    if has_data and isinstance(outline.data, dict):
        sections["data"] = outline.data | {"name": FROM_PYTHON, "root": None}
    method = {"name": outline.method} if isinstance(outline.method, str) else outline.method
    if not isinstance(method, dict):
        raise FairattnError(f"`method` must hold keys and values, such as method.name={task.default_method}.")
    name = str(method.get("name", task.default_method)).strip().casefold()
    if outline.task == "classification" and isinstance(outline.model, dict):
        sections["model"] = method_named(name).model_defaults | outline.model
    sections["method"] = method | {"name": name}
    recipe = checked_recipe(sections, task.data, task.model, task.method(name), task.score)
    data, train = recipe.data, recipe.train
    if not has_data and isinstance(data, DataConfig) and not (isinstance(data, PointsConfig) and data.is_drawn):
        reader_for(data)
    if outline.task != "classification" and (
        train.selection not in ("auto", "last") or train.also_select_on_groups or train.head_lr
    ):
        raise FairattnError(
            f"The task {outline.task} keeps its last step and has no head. Remove train.selection, "
            "train.also_select_on_groups and train.head_lr."
        )
    if train.encoder_precision and outline.task not in ("classification", "repair"):
        raise FairattnError(f"The task {outline.task} has no frozen encoder. Remove train.encoder_precision.")
    return recipe
