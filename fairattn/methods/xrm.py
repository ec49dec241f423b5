"""Cross-Risk Minimisation (Pezeshki et al. 2024): two twins talk each other into the shortcut, and so reveal it."""

from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairattn.errors import warn
from fairattn.methods.group_uses import UseConfig, error_groups, record_sizes, use_groups
from fairattn.methods.head import Standardizer
from fairattn.models.classifier import Classifier
from fairattn.training.learner import Groups
from fairattn.training.method import Method, register_method
from fairattn.training.stages import SplitName, Stages

MOMENTUM = 0.9
_BLOCK = 16_384


class Twins(NamedTuple):
    weight: Tensor  # (twins x classes, features + 1); the last column is the bias
    flipped_share: float

    def misses(self, features: Tensor, labels: Tensor) -> Tensor:
        """Where either twin misses the label."""
        logits = F.linear(features, self.weight[:, :-1], self.weight[:, -1]).unflatten(1, (2, -1))
        return (logits.argmax(2) != labels[:, None]).any(1)


def flip_chance(probabilities: Tensor) -> Tensor:
    classes = probabilities.shape[-1]
    return (probabilities.amax(-1) - 1 / classes) * classes / (classes - 1)


def train_twins(
    features: Tensor, labels: Tensor, class_count: int, lr: float, steps: int, generator: torch.Generator
) -> Twins:
    inputs, rows = F.pad(features, (0, 1), value=1), torch.arange(len(labels))
    owner = torch.randperm(len(labels), generator=generator) % 2
    weight = inputs.new_zeros(2 * class_count, inputs.shape[1])
    velocity, current = torch.zeros_like(weight), labels.clone()
    probabilities = torch.full((len(labels), 2, class_count), 1 / class_count)
    for _ in range(steps):
        # Each twin's loss is the mean over classes of the mean cross-entropy on its own half; this is its gradient.
        cell = owner * class_count + current
        share = 1 / (class_count * torch.bincount(cell, minlength=2 * class_count)[cell])
        error = (probabilities - F.one_hot(current, class_count)[:, None]) * (F.one_hot(owner, 2) * share[:, None])[
            ..., None
        ]
        velocity = MOMENTUM * velocity + error.flatten(1).T @ inputs
        weight = weight - lr * velocity
        probabilities = (inputs @ weight.T).unflatten(1, (2, -1)).softmax(2)
        others = probabilities[rows, 1 - owner]
        flips = torch.rand(len(labels), generator=generator) < flip_chance(others)
        current = torch.where(flips, others.argmax(1), current)
    return Twins(weight, float((current != labels).float().mean()))


@register_method("xrm")
class XRM(Method):
    class Config(UseConfig):
        twin_lrs: tuple[Annotated[float, Field(gt=0)], ...] = Field(default=(1e-3, 1e-2), min_length=1)
        twin_steps: int = Field(default=300, ge=1)
        twin_rows: int = Field(default=20_000, ge=4)  # the twins train in memory, on at most so many rows

    def run(self, stages: Stages) -> Classifier:
        return use_groups(stages, self, self.find_groups(stages).train)

    def find_groups(self, stages: Stages) -> Groups:
        found = stages.compute("twins", lambda: self._infer(stages))
        self.inferred_groups = Groups(found["train"], found["validation"])
        stages.details |= {"twin_lr": float(found["lr"]), "flipped_share": float(found["flipped_share"])}
        record_sizes(stages, *self.inferred_groups)
        if len(found["train"].unique()) < 2 * stages.class_count:
            warn(
                "XRM found no shortcut for some class: the twins get all of it right or all of it wrong. "
                "Such a class is only balanced against the others. Try other method.twin_lrs."
            )
        return self.inferred_groups

    def _infer(self, stages: Stages) -> dict[str, Tensor]:
        config, labels = self.config, stages.labels()
        rows = torch.randperm(len(labels), generator=stages.generator("twin rows"))[: config.twin_rows].sort().values
        features = stages.summaries("train", rows)
        standardize = Standardizer(features)
        features = standardize(features)

        def candidate(lr: float) -> tuple[bool, float, float, Twins]:
            twins = train_twins(
                features, labels[rows], stages.class_count, lr, config.twin_steps, stages.generator("twins")
            )
            groups = error_groups(labels[rows], twins.misses(features, labels[rows]))
            return len(groups.unique()) == 2 * stages.class_count, twins.flipped_share, lr, twins

        _, share, lr, twins = max(map(candidate, config.twin_lrs), key=lambda tried: tried[:3])

        def groups_of(split: SplitName) -> Tensor:
            truth = stages.labels(split)
            if split == "train" and len(rows) == len(truth):
                return error_groups(truth, twins.misses(features, truth))
            missed = [
                twins.misses(standardize(stages.summaries(split, block)), truth[block])
                for block in torch.arange(len(truth)).split(_BLOCK)
            ]
            return error_groups(truth, torch.cat(missed))

        chosen = {"lr": torch.tensor(lr, dtype=torch.float64), "flipped_share": torch.tensor(share)}
        return {"train": groups_of("train"), "validation": groups_of("validation"), **chosen}
