"""A checked recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import Field

from fairattn.data.config import FROM_PYTHON, DataConfig, PointsConfig, as_stored
from fairattn.data.sources import reader_for
from fairattn.errors import FairattnError
from fairattn.files import check_format
from fairattn.settings import Settings, checked
from fairattn.tasks.recipe_files import RecipeSource, dump_yaml, read_recipe
from fairattn.tasks.registry import task_named
from fairattn.training.config import TrainConfig
from fairattn.training.method import METHODS, Method

FORMAT = 1

Data = TypeVar("Data", bound=Settings)
Model = TypeVar("Model", bound=Settings)


class _Outline(Settings):
    format: int = FORMAT
    task: str = "classification"
    extends: None = None  # resolved before this; here so that a misspelling finds it
    data: Any = Field(default_factory=dict)
    model: Any = Field(default_factory=dict)
    method: Any = Field(default_factory=dict)
    train: Any = Field(default_factory=dict)
    score: Any = Field(default_factory=dict)


@dataclass(frozen=True)
class Recipe(Generic[Data, Model]):
    task: str
    data: Data
    model: Model
    method_name: str
    method: Any
    train: TrainConfig
    score: Any

    def new_method(self) -> Method:
        return METHODS[self.method_name](self.method)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "task": self.task,
            "data": self.data.model_dump(mode="json"),
            "model": self.model.model_dump(mode="json"),
            "method": {"name": self.method_name, **self.method.model_dump(mode="json")},
            "train": self.train.model_dump(mode="json"),
            **({"score": score} if (score := self.score.model_dump(mode="json")) else {}),
        }

    def to_yaml(self) -> str:
        return dump_yaml(self.to_dict())


def load_recipe(source: RecipeSource, overrides: Iterable[str] = (), *, has_data: bool = False) -> Recipe:
    """Check everything that can be checked before a download. With `has_data`, Python code brings the data."""
    content = read_recipe(source, overrides)
    if "format" in content:
        check_format(content, FORMAT, Path(source) if isinstance(source, str | Path) else Path("The recipe"))
    outline = checked(_Outline, {key: value for key, value in content.items() if value is not None}, "")
    task, section = task_named(outline.task), outline.data
    if has_data and isinstance(section, dict):
        section = section | {"name": FROM_PYTHON, "root": None}
    if "format" in content and isinstance(section, dict):
        section = as_stored(section)
    data: Any = checked(task.data, section, "data")
    if not has_data and isinstance(data, DataConfig) and not (isinstance(data, PointsConfig) and data.is_drawn):
        reader_for(data)
    if data.root is not None:
        data = data.model_copy(update={"root": str(Path(data.root).expanduser().absolute())})

    settings = {"name": outline.method} if isinstance(outline.method, str) else outline.method
    if not isinstance(settings, dict):
        raise FairattnError(f"`method` must hold keys and values, such as method.name={task.default_method}.")
    name = str(settings.get("name", task.default_method)).strip().casefold()
    method = checked(task.method(name), {k: v for k, v in settings.items() if k != "name"}, "method")
    defaults = METHODS[name].model_defaults if outline.task == "classification" else {}
    section = defaults | outline.model if isinstance(outline.model, dict) else outline.model
    model, train = checked(task.model, section, "model"), checked(TrainConfig, outline.train, "train")
    if outline.task != "classification" and (
        train.selection not in ("auto", "last") or train.also_select_on_groups or train.head_lr
    ):
        raise FairattnError(
            f"The task {outline.task} keeps its last step and has no head. Remove train.selection, "
            "train.also_select_on_groups and train.head_lr."
        )
    if train.encoder_precision and outline.task not in ("classification", "repair"):
        raise FairattnError(f"The task {outline.task} has no frozen encoder. Remove train.encoder_precision.")
    return Recipe(outline.task, data, model, name, method, train, checked(task.score, outline.score, "score"))


def differences(stored: dict[str, Any], wanted: dict[str, Any], prefix: str = "") -> list[str]:
    found = []
    for key in dict.fromkeys([*stored, *wanted]):
        old, new = stored.get(key), wanted.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            found += differences(old, new, f"{prefix}{key}.")
        elif old != new:
            found.append(f"{prefix}{key} is {old!r} there and {new!r} here")
    return found
