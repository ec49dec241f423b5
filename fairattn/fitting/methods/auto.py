"""The method that `fit` runs: infer groups, train plain models, and give their last layers to the engine."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import BeforeValidator, Field

from fairattn.errors import FairattnError
from fairattn.fitting.methods import by_label
from fairattn.fitting.methods import models as training
from fairattn.fitting.methods import shortcut as sources
from fairattn.fitting.methods.findings import describe_groups
from fairattn.fitting.methods.last_layer import Base, LastLayerMethod
from fairattn.fitting.methods.shortcut import Shortcut
from fairattn.groups.engine.directions import Directions, no_factors
from fairattn.groups.selection import near_chance
from fairattn.models.attention_head import can_take_attention_head
from fairattn.models.classifier import Classifier
from fairattn.support.clock import seconds_in
from fairattn.training.stages import Stages

LAST_BUDGET_SHARE = 0.9
READER_ROWS = 4000  # on which a trained model's features are searched for the directions, validation's first


def _as_seconds(given: Any) -> Any:
    return seconds_in(given) if isinstance(given, str) else given


class Auto(LastLayerMethod):
    class Config(LastLayerMethod.Config):
        fine_tune: bool = False
        time_limit: Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(_as_seconds)] = None

    model_defaults: ClassVar[dict[str, Any]] = {"debias": False}

    @property
    def trains_the_recipes_model(self) -> bool:
        return self.config.fine_tune

    def run(self, stages: Stages) -> Classifier:
        criterion, fine_tune = _criterion(stages), self.config.fine_tune
        if stages.is_pair and not fine_tune:
            stages.warn(
                "The inputs are pairs of texts, and a frozen encoder can seldom tell how two texts relate. "
                "Add --fine-tune (method.fine_tune=true)."
            )
        if stages.is_multi_label:
            return by_label.fit(self, stages, fine_tune)
        has_frozen_heads = not (stages.is_pair and fine_tune)
        reads_words = not has_frozen_heads and not self.config.group_rows
        encoder = stages.frozen_model() if has_frozen_heads else stages.new_model()
        with stages.charging(sources.STAGE):
            shortcut = sources.from_words(stages) if reads_words else sources.from_features(stages, encoder)
            describe_groups(stages, shortcut)
        self.inferred_groups, models = shortcut.as_groups(), {}
        if has_frozen_heads:
            models["linear head"] = training.linear_head(stages, encoder, shortcut)
            if can_take_attention_head(encoder):
                share = LAST_BUDGET_SHARE / (1 + 4 * fine_tune)
                models["attention head"] = training.attention_head(stages, encoder, share)
        if fine_tune:
            if stages.is_text and has_frozen_heads:
                training.pool_alike(stages, encoder)
            models |= training.fine_tuned(stages, LAST_BUDGET_SHARE, against_words=reads_words)
        read_bases = partial(_against_words if reads_words else _bases, stages, models, shortcut)
        model = self.conclude(stages, models, read_bases, criterion)
        (chosen,) = stages.selected.values()
        if problem := near_chance(chosen.scores["balanced_accuracy"], stages.class_count):
            fix = "Try another model.name" if fine_tune else "Add --fine-tune (method.fine_tune=true)"
            stages.details["weak"] = f"{problem} {fix}, or check that the inputs can tell the target."
            stages.warn(stages.details["weak"])
        return model


def _bases(stages: Stages, models: Mapping[str, Classifier], shortcut: Shortcut) -> dict[str, Base]:
    places = torch.randperm(len(shortcut.rows), generator=stages.generator("reader rows")).numpy()
    places = np.sort(places[: max(8, READER_ROWS - len(shortcut.validation_groups))])
    directions, bases = shortcut.directions(stages), {}
    features = np.vstack([shortcut.features[places], shortcut.validation_features])
    for name, model in models.items():
        train, validation = training.last_layer_inputs(stages, model, shortcut.rows[places])
        known = np.vstack([train, validation.mean()])
        bases[name] = Base.of(model, validation, directions.read_from(known, features), known=known)
    return bases


def _against_words(stages: Stages, models: Mapping[str, Classifier], _: Shortcut) -> dict[str, Base]:
    """Only their thresholds move: rows that defy their words are also just hard, and evening them out costs much."""
    inputs = {name: stages.windows(model, "validation") for name, model in models.items()}
    return {
        name: Base.of(
            model,
            inputs[name],
            Directions(no_factors(inputs[name].values.shape[1])),
            is_plain=name == training.FINE_TUNED,
        )
        for name, model in models.items()
    }


def _criterion(stages: Stages) -> str | None:
    config = stages.session.config
    if config.selection == "last":
        raise FairattnError("The method auto chooses among candidates, so none is last. Use train.selection=auto.")
    if config.also_select_on_groups:
        stages.warn(
            "The method auto leaves out train.also_select_on_groups. Set method.group_rows to use group labels."
        )
    return None if config.selection == "auto" else config.selection
