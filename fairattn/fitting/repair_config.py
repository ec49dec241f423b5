"""The `data` and `model` sections of the task `repair`."""

from pydantic import Field

from fairattn.data.config import DataConfig, Names, Text
from fairattn.settings.sections import Settings


class RepairData(DataConfig):
    """A last layer needs few rows, and a verdict many."""

    validation_share: float = Field(default=0.25, gt=0, lt=0.5)
    test_share: float = Field(default=0.35, gt=0, lt=0.5)
    max_length: int = Field(default=65536, ge=4, le=65536)  # and never more than the model's own


class RepairModel(Settings):
    name: Text
    encoder: Text = None  # whose features give the groups; None: the model's base, or else a default
    classes: Names = ()  # the data's name for each of the model's outputs, in order
