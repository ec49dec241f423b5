"""Plain earlier stages, such as JTT's first model, that the trials of a grid train once and each pay for."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from fairattn.models.classifier import Classifier
from fairattn.training.checkpoints import Checkpoints
from fairattn.training.config import TrainConfig
from fairattn.training.learner import Learner


@dataclass(frozen=True)
class SharedStages:
    folder: Path
    run: object  # its repr stands for all that decides a run, except the method

    def store(
        self, name: str, model: Classifier, learner: Learner, rows: np.ndarray, config: TrainConfig, criteria: list[str]
    ) -> Checkpoints | None:
        """Where this stage's checkpoints lie, unless more than its arguments decide how it goes."""
        has_budget = config.energy_budget_wh or config.flops_budget
        if has_budget or learner.sampling_weights is not None or learner.inferred_groups is not None:
            return None
        key = hashlib.sha256(repr((self.run, name, config, criteria, model)).encode() + rows.tobytes())
        for tensor in model.state_dict().values():
            key.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
        return Checkpoints(self.folder / key.hexdigest()[:24])
