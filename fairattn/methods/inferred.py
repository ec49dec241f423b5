"""The groups of `infer_groups`, with or without a few group labels, for any use."""

from typing import Literal

import torch

from fairattn.methods import shortcut
from fairattn.methods.group_uses import UseConfig, use_groups
from fairattn.models.classifier import Classifier
from fairattn.training.method import Method, register_method
from fairattn.training.stages import Stages


@register_method("groups")
class Inferred(Method):
    class Config(UseConfig):
        group_rows: shortcut.GroupRows = 0

    @property
    def allowed_group_rows(self) -> int | Literal["all"]:
        return self.config.group_rows

    def run(self, stages: Stages) -> Classifier:
        model, rows = stages.new_model(), shortcut.rows_in_memory(stages)
        with stages.charging(shortcut.STAGE):
            features = stages.embeddings(model, "train", torch.from_numpy(rows)).numpy()
            validation = stages.embeddings(model, "validation").numpy()
            found = shortcut.from_features(stages, model, rows, features, validation)
        self.inferred_groups = found.as_groups()
        return use_groups(stages, self, self.inferred_groups.train, torch.from_numpy(found.weights))
