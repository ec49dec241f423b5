"""Cross-Risk Minimisation (Pezeshki et al. 2024): two models talk each other into the shortcut, and so reveal it."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fairattn.experiments.baselines.group_uses import UseConfig, use_groups
from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.groups.linear import Standardizer
from fairattn.groups.twins import best_twins, error_groups
from fairattn.models.classifier import Classifier
from fairattn.training.learner import Groups
from fairattn.training.rows import SplitName

_BLOCK = 16_384


class _TorchDraws:
    """The two models' random numbers from torch, so that a stored recipe draws what it always drew."""

    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator

    def permutation(self, count: int) -> np.ndarray:
        return torch.randperm(count, generator=self._generator).numpy()

    def random(self, count: int) -> np.ndarray:
        return torch.rand(count, generator=self._generator).numpy()


@register_method("xrm")
class XRM(Method):
    class Config(UseConfig):
        twin_lrs: tuple[Annotated[float, Field(gt=0)], ...] = Field(default=(1e-3, 1e-2), min_length=1)
        twin_steps: int = Field(default=300, ge=1)
        twin_rows: int = Field(default=20_000, ge=4)  # the two models train in memory, on at most so many rows

    def run(self, stages: Stages) -> Classifier:
        return use_groups(stages, self, self.find_groups(stages).train)

    def find_groups(self, stages: Stages) -> Groups:
        inferred = stages.compute("twins", lambda: self._infer(stages))
        self.inferred_groups = Groups(inferred["train"], inferred["validation"])
        stages.details |= {"twin_lr": float(inferred["lr"]), "flipped_share": float(inferred["flipped_share"])}
        stages.details |= self.inferred_groups.record(stages.class_count)
        if len(inferred["train"].unique()) < 2 * stages.class_count:
            stages.warn(
                "XRM found no shortcut for some class: its two models get all of it right or all of it wrong. "
                "Such a class is only balanced against the others. Try other method.twin_lrs."
            )
        return self.inferred_groups

    def _infer(self, stages: Stages) -> dict[str, Tensor]:
        config, labels = self.config, stages.labels()
        rows = torch.randperm(len(labels), generator=stages.generator("twin rows"))[: config.twin_rows].sort().values
        features = stages.summaries("train", rows).numpy()
        standardize = Standardizer.of(features)
        twins = best_twins(
            standardize(features),
            labels[rows].numpy(),
            stages.class_count,
            config.twin_lrs,
            config.twin_steps,
            lambda: _TorchDraws(stages.generator("twins")),
        )

        def groups_of(split: SplitName) -> Tensor:
            truth = stages.labels(split).numpy()
            is_at_hand = split == "train" and len(rows) == len(truth)
            missed = [
                twins.misses(
                    standardize(features[block.numpy()] if is_at_hand else stages.summaries(split, block).numpy()),
                    truth[block.numpy()],
                )
                for block in torch.arange(len(truth)).split(_BLOCK)
            ]
            return torch.from_numpy(error_groups(truth, np.concatenate(missed)))

        chosen = {"lr": torch.tensor(twins.lr, dtype=torch.float64), "flipped_share": torch.tensor(twins.flipped_share)}
        return {"train": groups_of("train"), "validation": groups_of("validation"), **chosen}
