"""The groups of `infer_groups`, with or without a few group labels, for any use."""

from typing import Literal

import numpy as np
import torch

from fairattn.experiments.baselines.group_uses import UseConfig, use_groups
from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.groups.inference import InferredGroups
from fairattn.groups.weights import classes_balanced, group_weights
from fairattn.models.classifier import Classifier
from fairattn.pipeline.encode import STAGE, encode
from fairattn.pipeline.find_directions import groups_in
from fairattn.pipeline.options import GroupRows
from fairattn.pipeline.shortcuts import groups_of_all_rows


@register_method("groups")
class Inferred(Method):
    class Config(UseConfig):
        group_rows: GroupRows = 0

    @property
    def allowed_group_rows(self) -> int | Literal["all"]:
        return self.config.group_rows

    def run(self, stages: Stages) -> Classifier:
        features = encode(stages.backbone_of(stages.new_model()), stages.rows)
        with stages.charging(STAGE):
            samples = features.train, features.validation
            inferred = stages.session.once(groups_in, *samples, stages.session.config.seed, stages.classes)
            self.inferred_groups = groups = groups_of_all_rows(inferred, stages.rows, features)
        for message in inferred.warnings:
            stages.warn(message)
        stages.details["group_source"] = inferred.source
        if inferred.source != "labels":
            stages.details |= groups.record(stages.class_count)
        weights = _weights(inferred, groups.train.numpy(), features.rows, stages.labels().numpy())
        return use_groups(stages, self, groups.train, torch.from_numpy(weights))


def _weights(inferred: InferredGroups, groups: np.ndarray, searched: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of all training rows. Those that were not `searched` get their group's mean weight."""
    if inferred.source == "labels":
        return group_weights(groups, labels)
    size = groups.max() + 1
    means = np.bincount(inferred.ids, inferred.weights, size) / np.bincount(inferred.ids, minlength=size).clip(1)
    weights = means[groups]
    weights[searched] = inferred.weights
    return classes_balanced(weights, labels)
