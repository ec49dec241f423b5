"""An amplifier for a CPU: diffusion in the pretrained encoder's feature space, and a linear head on its samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.experiments.baselines.ddb.config import AmplifierConfig
from fairattn.experiments.baselines.ddb.samples import (
    BUDGET_SHARE,
    SPLITS,
    Labelled,
    distances_by_class,
    training_settings,
)
from fairattn.groups.linear import Standardizer, principal_components
from fairattn.groups.weights import equal_weights
from fairattn.training.job import RowsJob
from fairattn.training.loop import Loop
from fairattn.training.session import Session
from fairattn.training.stages import SplitName, Stages

MOST_ROWS_FOR_COMPONENTS, BLOCK = 20_000, 16_384


def real_features(stages: Stages, components: int) -> dict[str, Tensor]:
    """By split: the main components of the untrained encoder's features, with a mean variance of 1.

    They do not depend on the run's seed, so that all seeds share one diffusion model.
    """
    count = len(stages.labels())
    some = torch.from_numpy(np.sort(np.random.default_rng(0).permutation(count)[:MOST_ROWS_FOR_COMPONENTS]))
    sample = stages.summaries("train", some).numpy()
    standardize = Standardizer.of(sample)
    project = principal_components(standardize(sample), components)
    spread = float(project(standardize(sample)).std()) or 1.0

    def of(split: SplitName) -> Tensor:
        blocks = (
            stages.summaries(split, rows).numpy() for rows in torch.arange(len(stages.labels(split))).split(BLOCK)
        )
        return torch.cat([torch.from_numpy(project(standardize(block)) / spread).float() for block in blocks])

    return {split: of(split) for split in SPLITS}


class _Head(nn.Linear):
    def forward(self, loaded: Any) -> Tensor:
        features, labels, weight = loaded
        return weight * F.cross_entropy(super().forward(features).float(), labels)


class _HeadJob(RowsJob):
    def __init__(self, session: Session, config: AmplifierConfig, rows: Labelled, class_count: int) -> None:
        self.head, (self._features, self._labels) = _Head(rows[0].shape[1], class_count), rows
        for weight in self.head.parameters():
            nn.init.zeros_(weight)
        # A history of every epoch would cost more than the training.
        settings = training_settings(config) | {"validations_per_epoch": 1 / config.amplifier_epochs}
        training = session.config.model_copy(update=settings)
        super().__init__("amplifier", self.head, self.head, np.arange(len(rows[1])), training, session.accelerator)
        if np.ptp(np.bincount(self._labels)):  # real classes count equally, as the generated ones do
            self.sampling_weights = equal_weights(self._labels)

    def load(self, rows: np.ndarray, seed: int) -> tuple[tuple[Any, ...], str]:
        mine, device = self.own_part(rows), self.accelerator.device
        features, labels = (torch.tensor(part[mine]).to(device) for part in (self._features, self._labels))
        return (features, labels, self.own_weight(rows)), str(len(mine))


def trained_amplifier(stages: Stages, config: AmplifierConfig) -> Callable[[str], Tensor]:
    """From a split's name to the logits of its real rows."""
    session, model = stages.session, stages.new_model()  # which fills the feature cache, outside any stage
    real = stages.compute("features", lambda: real_features(stages, config.components))
    rows = (real["train"].numpy(), stages.labels().numpy())
    if config.amplifier_data == "generated":
        from fairattn.experiments.baselines.ddb.generated import generated_rows

        generated = generated_rows(session, config.diffusion, *rows, stages.class_count)
        stages.details["generated"] = {
            "encoder": {"name": stages.backbone_of(model).title, "fingerprint": f"{rows[0].shape[1]} components"},
            "classes": distances_by_class(stages, rows, generated, np.asarray),
            "space": "features",
        }
        rows = generated
    job = _HeadJob(session, config, rows, stages.class_count)
    Loop(session, job.name, job, job.config, [], BUDGET_SHARE).run_to_last()
    return lambda split: F.linear(real[split], job.head.weight.detach().cpu(), job.head.bias.detach().cpu())
