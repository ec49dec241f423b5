"""Finding recipes, applying `extends` and overrides, and checking them."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field

from fairattn.data.config import FROM_PYTHON, DataConfig, PointsConfig
from fairattn.data.loading import reader_for
from fairattn.errors import FairattnError, suggestion
from fairattn.experiments.registry import method_named
from fairattn.experiments.tasks import task_named
from fairattn.files import check_format
from fairattn.runs.recipe import FORMAT, Recipe, checked_recipe
from fairattn.runs.upgrade import upgraded_recipe
from fairattn.settings.overrides import merged, parse_overrides
from fairattn.settings.sections import Settings, checked
from fairattn.settings.yaml_text import read_yaml, with_plain_keys

MAX_EXTENDS = 16

RecipeSource = str | PathLike[str] | Mapping[str, Any]


def packaged_files() -> dict[str, Path]:
    """The recipes, and accelerate's configs."""
    package = Path(__file__).parents[1]
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parent / "recipes"  # wheel, or checkout
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}


def packaged_recipes() -> dict[str, Path]:
    return {name: path for name, path in packaged_files().items() if not name.startswith("accelerate/")}


def find_recipe(name: str, beside: Path = Path()) -> Path:
    for path in (beside / Path(name).expanduser(), beside / f"{name}.yaml"):
        if path.is_file():
            return path
    packaged = packaged_recipes()
    short = name.removeprefix("recipes/").removesuffix(".yaml")
    if short not in packaged:
        raise FairattnError(f"There is no recipe file or packaged recipe {name!r}. {suggestion(short, packaged)}")
    return packaged[short]


def read_recipe(source: RecipeSource, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """The recipe's own keys over those it extends, with the overrides over both. Nothing is checked yet."""
    return merged(_extended(source, Path(), 0), parse_overrides(overrides))


def _extended(source: RecipeSource, beside: Path, depth: int) -> dict[str, Any]:
    if depth > MAX_EXTENDS:
        raise FairattnError(f"The recipe {source} extends itself, or more than {MAX_EXTENDS} others. Break the chain.")
    if isinstance(source, Mapping):
        content = with_plain_keys(source)
    else:
        path = find_recipe(str(source), beside)
        content, beside = read_yaml(path), path.parent
        _anchor_root(content, beside)
    parent = content.pop("extends", None)
    return content if parent is None else merged(_extended(str(parent), beside, depth + 1), content)


def _anchor_root(content: dict[str, Any], folder: Path) -> None:
    """A relative data.root in a file counts from that file, or failing that from the working folder."""
    data = content.get("data")
    if isinstance(data, dict) and isinstance(root := data.get("root"), str) and "\0" not in root:
        data["root"] = str(folder / root) if len(root) < 250 and (folder / root).exists() else root


def default_folder(recipe: str) -> Path:
    path = Path(recipe)
    return Path("runs") / "-".join(filter(None, (path.parent.name.strip("."), path.stem)))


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
    outline = checked(
        _Outline, {key: value for key, value in upgraded_recipe(content).items() if value is not None}, ""
    )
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
