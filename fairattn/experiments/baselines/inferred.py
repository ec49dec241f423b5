"""The groups of `infer_groups`, with or without a few group labels, for any use."""

from typing import Literal

import torch

from fairattn.experiments.baselines.group_uses import UseConfig, use_groups
from fairattn.experiments.registry import register_method
from fairattn.fitting.methods import shortcut
from fairattn.models.classifier import Classifier
from fairattn.training.method import Method
from fairattn.training.stages import Stages


@register_method("groups")
class Inferred(Method):
    class Config(UseConfig):
        group_rows: shortcut.GroupRows = 0

    @property
    def allowed_group_rows(self) -> int | Literal["all"]:
        return self.config.group_rows

    def run(self, stages: Stages) -> Classifier:
        model = stages.new_model()
        with stages.charging(shortcut.STAGE):
            found = shortcut.from_features(stages, model)
        self.inferred_groups = found.as_groups()
        return use_groups(stages, self, self.inferred_groups.train, torch.from_numpy(found.weights))
