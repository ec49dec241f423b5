"""What the two kinds of amplifier share: how they train, and how near their samples are to the real rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fairattn.experiments.baselines.ddb.config import AmplifierConfig
from fairattn.generative.judge import some_rows
from fairattn.generative.scoring.frechet import Moments
from fairattn.generative.scoring.kernels import Kernel
from fairattn.training.stages import SplitName, Stages

SPLITS: tuple[SplitName, ...] = ("train", "validation")
BUDGET_SHARE = 0.75  # the diffusion model may have spent half of a budget already

Labelled = tuple[np.ndarray, np.ndarray]


def training_settings(config: AmplifierConfig) -> dict[str, Any]:
    """In the place of the recipe's `train` keys."""
    own = {"epochs": config.amplifier_epochs, "lr": config.amplifier_lr, "batch_size": config.amplifier_batch_size}
    return own | {"optimizer": "adamw", "weight_decay": 0.01, "head_lr": None, "gradient_accumulation": 1}


def distances_by_class(
    stages: Stages, real: Labelled, generated: Labelled, encode: Callable[[np.ndarray], np.ndarray]
) -> dict[str, Any]:
    """FID and KID."""

    def scores(code: int) -> list[float]:
        sides = ((values, np.flatnonzero(labels == code)) for values, labels in (real, generated))
        first, second = (encode(values[rows[some_rows(len(rows))]]) for values, rows in sides)
        if len(first) < 2:
            return [np.nan, np.nan]
        kernel = Kernel()
        kid = kernel.within(first) + kernel.within(second) - 2 * kernel.between(first, second)
        return [Moments.of(first).distance_to(Moments.of(second)), kid]

    found = stages.compute("scores", lambda: {"all": torch.tensor(list(map(scores, range(stages.class_count))))})["all"]
    return {
        name: {key: None if np.isnan(value) else value for key, value in zip(("fid", "kid"), row, strict=True)}
        for name, row in zip(stages.classes, found.tolist(), strict=True)
    }
