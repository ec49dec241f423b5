"""Opening the models that a run starts from, and the fingerprints by which a second start knows them again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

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
from fairattn.models.fingerprints import preprocessing_digest
from fairattn.models.opened import ENCODER_TOKENS
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.text.long_texts import check_length, lengths_and_one
from fairattn.models.text.text_encoders import check_can_read
from fairattn.runs.identity import BASE_WEIGHTS, GIVEN_WEIGHTS
from fairattn.runs.lifecycle import Run
from fairattn.runs.recipe import Recipe
from fairattn.runs.upgrade.preprocessing import earlier_preprocessing
from fairattn.runs.upgrade.records import DATA, DATA_BEFORE_TEST
from fairattn.training.batches import derived_seed
from fairattn.training.encoding.backbone import RARELY_LONG, Backbone
from fairattn.training.encoding.precision import Precision
from fairattn.training.rows import TrainingRows

PASSAGE_TOKENS = 32
_WHAT_MODEL = {"name", "pretrained", "options"}


@dataclass(frozen=True)
class Backbones:
    """Neither has feeds until a step needs them."""

    model: Backbone  # the recipe's, which may be fine-tuned, or the one to repair
    encoder: Backbone  # as it was pretrained, with every layer frozen

    @property
    def precision(self) -> Precision | None:
        return self.model.precision or self.encoder.precision


def open_backbone(
    run: Run,
    config: ModelConfig,
    data: DataConfig,
    splits: Splits,
    given: nn.Module | None,
    trust_remote_code: bool,
    pooling: Callable[[TextPreprocessing], Pooling] | None = None,
) -> Backbone:
    """With a `pooling`, long texts are read whole."""
    torch.default_generator.manual_seed(derived_seed(run.session.config.seed, "model"))
    title = str(config.name) if given is None else type(given).__name__
    model, steps = build(config, data, splits, given, trust_remote_code)
    if earlier := earlier_preprocessing(run.folder, model, steps, data):
        steps = earlier
    elif isinstance(steps, TextPreprocessing):
        check_can_read(steps.tokenizer, getattr(given, "name_or_path", None) or title, splits.train.inputs)
        if pooling and len(steps.columns) == 1:
            steps = replace(steps, pooling=pooling(steps))
    return Backbone(title, model, steps, run.session)


def open_for_fit(
    run: Run, splits: Splits, given: nn.Module | None, trust_remote_code: bool, recipe: Recipe
) -> Backbones:
    if given is not None and debiasers(given):
        raise FairattnError(
            "This method freezes a pretrained encoder, and the given model is debiased. Pass a plain one."
        )
    pooling = partial(_usual_pooling, splits, recipe)
    opened = partial(
        open_backbone,
        run,
        data=recipe.data,
        splits=splits,
        given=given,
        trust_remote_code=trust_remote_code,
        pooling=pooling,
    )
    model, frozen = opened(recipe.model), frozen_config(recipe.model)
    return Backbones(model, model if frozen == recipe.model else opened(frozen))


def frozen_config(config: ModelConfig) -> ModelConfig:
    return ModelConfig(**config.model_dump(include=_WHAT_MODEL), debias=False, freeze="all", pool="native")


def _usual_pooling(splits: Splits, recipe: Recipe, steps: TextPreprocessing) -> Pooling:
    """Until long training texts show a better one: one passage is enough to leave the harmless or the usual class."""
    is_usual_length = steps.max_length == ENCODER_TOKENS or (
        recipe.data.max_length is None and steps.max_length > ENCODER_TOKENS
    )
    tokens = _shorter_windows(splits, steps) if is_usual_length and not recipe.method.fine_tune else None
    labels = splits.train.labels
    if labels.ndim == 2:
        return Pooling("max", tokens=tokens)
    positive = None if splits.positive is None else splits.classes.index(splits.positive)
    usual = harmless_class(labels, positive)
    if positive is not None or (labels == usual).mean() > 0.5:
        return Pooling("telling", usual, tokens)
    return Pooling("mean", tokens=tokens)


def _shorter_windows(splits: Splits, steps: TextPreprocessing) -> int | None:
    """A frozen encoder's mean over a hundred tokens drowns a sentence, so a head learns from shorter windows."""
    texts = splits.train.inputs
    sample = map(texts.get, range(0, len(texts), len(texts) // 1000 + 1))
    return PASSAGE_TOKENS if (lengths_and_one(steps, sample) > steps.max_length).mean() > RARELY_LONG else None


def check_lengths(splits: Splits) -> None:
    if splits.train.inputs.kind == "text":
        for _, split in splits.items():
            for row, name in enumerate(split.ids):
                check_length(split.inputs.get(row), name)


def run_identity(splits: Splits, rows: TrainingRows, model: Backbone, is_given: bool = False) -> dict[str, str]:
    """What must not change between the starts of a classifier's run, beside its recipe."""
    return {
        DATA: splits.fingerprint(),
        DATA_BEFORE_TEST: splits.fingerprint_before_test(),
        "group labels": rows.groups_fingerprint(),
        "frozen weights": model.fingerprint[:16],
        GIVEN_WEIGHTS if is_given else BASE_WEIGHTS: model.template.origin,
        "preprocessing": preprocessing_digest(model.preprocessing),
    }
