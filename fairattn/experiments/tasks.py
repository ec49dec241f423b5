"""The tasks that a recipe can name. A new one needs its steps and an entry here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from torch import nn

from fairattn.data.config import CorpusConfig, DataConfig, PointsConfig
from fairattn.errors import FairattnError, suggestion
from fairattn.experiments import baselines  # noqa: F401  (registers them)
from fairattn.experiments.classification import classification_steps
from fairattn.experiments.registry import method_named
from fairattn.generative import config as generation
from fairattn.language import config as masked_lm
from fairattn.models.config import ModelConfig
from fairattn.pipeline.options import RepairData, RepairModel, RepairOptions
from fairattn.pipeline.repair.original import Original
from fairattn.runs.lifecycle import Run
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.splits import read_splits
from fairattn.settings.sections import Settings
from fairattn.workflows.repair import repair_steps


@dataclass(frozen=True)
class Task:
    """The classes of a task's sections, and its steps."""

    steps: Callable[[Run, Any, nn.Module | None, bool], None]  # with Python's data and model, and trust_remote_code
    data: type[Settings]
    model: type[Settings]
    default_method: str
    method: Callable[[str], type[Settings]]
    score: type[Settings] = Settings


def _repair(run: Run, data: Any, model: nn.Module | None, trust_remote_code: bool) -> None:
    name = run.recipe.model.name
    splits = read_splits(run.folder, run.recipe.data, data, rows_seen_by(name))
    run.check_data(splits.fingerprint())  # before the original, which a finished run can do without
    repair_steps(run, splits, Original(model or name, trust_remote_code=trust_remote_code), trust_remote_code)


def _steps_named(name: str) -> Callable[..., None]:
    """By name, so that checking a recipe imports no other task's libraries."""
    return lambda *arguments: resolve_name(f"fairattn.{name}")(*arguments)


def _one_of(methods: Mapping[str, type[Settings]]) -> Callable[[str], type[Settings]]:
    def named(name: str) -> type[Settings]:
        if name not in methods:
            raise FairattnError(f"This task has no method {name!r}. {suggestion(name, methods)}")
        return methods[name]

    return named


TASKS = {
    "classification": Task(
        classification_steps,
        DataConfig,
        ModelConfig,
        "erm",
        lambda name: method_named(name).Config,
    ),
    "repair": Task(_repair, RepairData, RepairModel, "repair", _one_of({"repair": RepairOptions})),
    "generation": Task(
        _steps_named("generative.run:generation_steps"),
        PointsConfig,
        generation.GeneratorConfig,
        "plain",
        _one_of(generation.METHODS),
        generation.ScoreConfig,
    ),
    "masked_lm": Task(
        _steps_named("language.run:masked_lm_steps"),
        CorpusConfig,
        masked_lm.LanguageModelConfig,
        "plain",
        _one_of(masked_lm.METHODS),
        masked_lm.ScoreConfig,
    ),
}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise FairattnError(f"`task` cannot be {name!r}. {suggestion(name, TASKS)}")
    return TASKS[name]
