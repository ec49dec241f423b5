"""The settings of `fit` and `repair`: their `method` sections, and where the others differ from a recipe's."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, StrictInt, field_validator, model_validator

from fairattn.data.config import DataConfig, Names, Text
from fairattn.data.inputs import Inputs
from fairattn.groups.engine.goal import Goal
from fairattn.models.text import text_encoders
from fairattn.settings.sections import Settings
from fairattn.support.clock import seconds_in
from fairattn.support.console import note
from fairattn.training.rows import TrainingRows

FEWEST_STEPS, MOST_EPOCHS, BATCH_SIZE = 400, 20, 32
PICTURE_ENCODER, PICTURE_SIZE = "facebook/dinov2-small", 98
REPAIR_BUDGET = 0.03
IMAGE_TEXT_MODEL = "google/siglip-base-patch16-224"
GroupRows = Annotated[StrictInt, Field(ge=0)] | Literal["all"]


def _as_seconds(given: Any) -> Any:
    return seconds_in(given) if isinstance(given, str) else given


class Options(Settings):
    group_rows: GroupRows = 0
    objective: str = "worst-group"
    operating_point: str = "balanced"
    max_accuracy_loss: float | None = Field(default=None, ge=0, le=1)
    protect: Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if type(given) is str else given)] = ()
    protect_model: str = IMAGE_TEXT_MODEL

    @field_validator("objective")
    @classmethod
    def _objective(cls, name: str) -> str:
        return Goal.parse(objective=name).objective

    @field_validator("operating_point")
    @classmethod
    def _operating_point(cls, name: str) -> str:
        return Goal.parse(point=name).operating_point

    def goal(self, rows: TrainingRows) -> Goal:
        """Refuses one that the validation rows are too few for."""
        goal = Goal.parse(self.objective, self.operating_point, self.max_accuracy_loss)
        goal = replace(goal, protects=bool(self.protect), shares=rows.class_shares)
        fix = "Add rows, raise data.validation_share"
        return goal.for_rows(rows.validation.labels, rows.classes, rows.positive, "validation rows", fix)


class FitOptions(Options):
    fine_tune: bool = False
    time_limit: Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(_as_seconds)] = None
    long_texts: str | None = None  # mean, passage or passage=CLASS


class RepairOptions(Options):
    @model_validator(mode="before")
    @classmethod
    def _default_budget(cls, given: Any) -> Any:
        """Only where the user names nothing that it could overrule."""
        if not isinstance(given, dict) or "operating_point" in given or given.get("protect"):
            return given
        is_a_gap = Goal.parse(given.get("objective", "worst-group")).objective != "worst-group"
        return given if is_a_gap else {"max_accuracy_loss": REPAIR_BUDGET} | given


def default_encoder(inputs: Inputs, labels: np.ndarray | None = None) -> tuple[str, str | None]:
    """With the reason, where there was a choice."""
    if inputs.kind != "text":
        return PICTURE_ENCODER, None
    name, reason = text_encoders.encoder_for(inputs, labels)
    note(f"Encoder: {name}, as {reason}")
    return name, reason


def default_sections(encoder: str, is_text: bool, train_rows: int) -> dict[str, dict[str, Any]]:
    return {
        "model": {"name": encoder, "debias": False},
        "method": {"name": "auto"},
        "train": {
            "encoder_precision": "auto",
            "epochs": min(MOST_EPOCHS, math.ceil(FEWEST_STEPS * BATCH_SIZE / train_rows)),
            "batch_size": BATCH_SIZE,
            "lr": 1e-4 if is_text else 2e-5,
            "head_lr": 1e-3,
            "max_grad_norm": 1,
        },
    }


class RepairData(DataConfig):
    """A last layer needs few rows, and a verdict many."""

    validation_share: float = Field(default=0.25, gt=0, lt=0.5)
    test_share: float = Field(default=0.35, gt=0, lt=0.5)
    max_length: int = Field(default=65536, ge=4, le=65536)  # and never more than the model's own


class RepairModel(Settings):
    name: Text
    encoder: Text = None  # whose features give the groups; None: the model's base, or else a default
    quality: str = "standard"  # of that encoder, as for fit
    classes: Names = ()  # the data's name for each of the model's outputs, in order
