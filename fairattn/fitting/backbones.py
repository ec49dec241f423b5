"""A classification run's untrained models: the recipe's own, and those that its method asks for."""

from dataclasses import replace

import torch
from torch import nn

from fairattn.attention.debiaser import debiasers
from fairattn.data.config import DataConfig
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError
from fairattn.groups.named.mentions import harmless_class
from fairattn.groups.windows import Pooling
from fairattn.models.build import build
from fairattn.models.config import ModelConfig
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.text.long_texts import lengths_and_one
from fairattn.runs.folder import RunFolder
from fairattn.runs.recipe import Recipe
from fairattn.runs.upgrade.records import rules_of
from fairattn.training.batches import derived_seed
from fairattn.training.encoding.backbone import RARELY_LONG, Backbone
from fairattn.training.encoding.precision import Precision
from fairattn.training.method import Method
from fairattn.training.session import Session

PASSAGE_TOKENS = 32
_WHAT_MODEL = ("name", "pretrained", "options")


class RunBackbones:
    def __init__(
        self,
        recipe: Recipe[DataConfig, ModelConfig],
        splits: Splits,
        session: Session,
        given: nn.Module | None,
        trust_remote_code: bool,
        method: Method | None = None,
    ) -> None:
        rules = rules_of(RunFolder(session.checkpoints.folder.parent))
        self._reads_whole = method is not None and method.takes_any_data and rules > 3
        self._is_frozen = method is not None and not method.trains_the_recipes_model
        self._recipe, self._splits, self._session = recipe, splits, session
        self._given, self._trust_remote_code = given, trust_remote_code
        self._built: dict[str, Backbone] = {}
        self.own = self._build(recipe.model, recipe.data, given)  # without feeds until it is asked for by name

    @property
    def precision(self) -> Precision | None:
        return next(filter(None, (backbone.precision for backbone in self._built.values())), None)

    def named(self, name: str | None, plain_size: int | None = None) -> Backbone:
        config, data = self._recipe.model, self._recipe.data
        if plain_size is not None:
            config, data = ModelConfig(name=name, debias=False), data.model_copy(update={"image_size": plain_size})
        elif name is not None:
            config = config.model_copy(update={"name": name, "options": {}})
        is_own = name is None and plain_size is None
        return self._connected(self.own if is_own else self._build(config, data, None), data.augment)

    def frozen(self) -> Backbone:
        return self._connected(self.before_reading(), False)

    def before_reading(self) -> Backbone:
        """The frozen one, without feeds."""
        if self._given is not None and debiasers(self._given):
            raise FairattnError(
                "This method freezes a pretrained encoder, and the given model is debiased. Pass a plain one."
            )
        return self._build(frozen_config(self._recipe.model), self._recipe.data, self._given)

    def _build(self, config: ModelConfig, data: DataConfig, given: nn.Module | None) -> Backbone:
        if (key := repr((config, data.image_size, given is None))) not in self._built:
            torch.default_generator.manual_seed(derived_seed(self._recipe.train.seed, "model"))
            title = type(given).__name__ if given is not None else str(config.name)
            model, steps = build(config, data, self._splits, given, self._trust_remote_code)
            if self._reads_whole and isinstance(steps, TextPreprocessing) and len(steps.columns) == 1:
                steps = replace(steps, pooling=replace(_usual_pooling(self._splits), tokens=self._window(steps)))
            self._built[key] = Backbone(title, model, steps, self._session)
        return self._built[key]

    def _window(self, steps: TextPreprocessing) -> int | None:
        """A frozen encoder's mean over a hundred tokens drowns a sentence, so a head learns from shorter windows."""
        if not self._is_frozen or steps.max_length != DataConfig.model_fields["max_length"].default:
            return None
        texts = self._splits.train.inputs
        sample = map(texts.get, range(0, len(texts), len(texts) // 1000 + 1))
        return PASSAGE_TOKENS if (lengths_and_one(steps, sample) > steps.max_length).mean() > RARELY_LONG else None

    def _connected(self, backbone: Backbone, augment: bool) -> Backbone:
        if not backbone.feeds:
            backbone.connect("train", self._splits.train, augment=augment)
            backbone.connect("validation", self._splits.validation)
        return backbone


def _usual_pooling(splits: Splits) -> Pooling:
    """Until long training texts show a better one: one passage is enough to leave the harmless or the usual class."""
    if splits.is_multi_label:
        return Pooling("max")
    positive = None if splits.positive is None else splits.classes.index(splits.positive)
    usual = harmless_class(splits.train.labels, positive)
    return (
        Pooling("telling", usual)
        if positive is not None or (splits.train.labels == usual).mean() > 0.5
        else Pooling("mean")
    )


def frozen_config(config: ModelConfig) -> ModelConfig:
    return ModelConfig(**config.model_dump(include=set(_WHAT_MODEL)), debias=False, freeze="all", pool="native")


def keys_for_training(recipe: Recipe[DataConfig, ModelConfig]) -> list[str]:
    """The recipe's keys that ask for more than a frozen encoder."""
    own, frozen = recipe.model.model_dump(), frozen_config(recipe.model).model_dump()
    keys = [f"model.{key}" for key in own if own[key] not in (frozen[key], False) and key != "pool"]
    return keys + ["data.augment"] * recipe.data.augment
