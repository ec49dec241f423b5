"""The tasks that a recipe can name. A new one needs its runner and an entry here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from fairattn.data.config import CorpusConfig, DataConfig, PointsConfig
from fairattn.errors import FairattnError, suggestion
from fairattn.experiments import baselines  # noqa: F401  (registers them)
from fairattn.experiments.registry import method_named
from fairattn.fitting.defaults import RepairData, RepairModel
from fairattn.fitting.methods.repair import Repair
from fairattn.generative import config as generation
from fairattn.language import config as masked_lm
from fairattn.models.config import ModelConfig
from fairattn.settings.sections import Settings


@dataclass(frozen=True)
class Task:
    """The classes of a task's sections, and where its runner is."""

    runner_path: str  # by name, so that checking a recipe imports no other task's libraries
    data: type[Settings]
    model: type[Settings]
    default_method: str
    method: Callable[[str], type[Settings]]
    score: type[Settings] = Settings

    @property
    def runner(self) -> Any:
        return resolve_name(f"fairattn.{self.runner_path}")


def _one_of(methods: Mapping[str, type[Settings]]) -> Callable[[str], type[Settings]]:
    def named(name: str) -> type[Settings]:
        if name not in methods:
            raise FairattnError(f"This task has no method {name!r}. {suggestion(name, methods)}")
        return methods[name]

    return named


TASKS = {
    "classification": Task(
        "fitting.classification:ClassificationRun",
        DataConfig,
        ModelConfig,
        "erm",
        lambda name: method_named(name).Config,
    ),
    "repair": Task(
        "fitting.repair_run:RepairRun", RepairData, RepairModel, "repair", _one_of({"repair": Repair.Config})
    ),
    "generation": Task(
        "generative.run:GenerationRun",
        PointsConfig,
        generation.GeneratorConfig,
        "plain",
        _one_of(generation.METHODS),
        generation.ScoreConfig,
    ),
    "masked_lm": Task(
        "language.run:MaskedLMRun",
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
