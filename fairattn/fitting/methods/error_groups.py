"""Groups by class, and by whether a biased model misses the row."""

import torch
from torch import Tensor

from fairattn.training.stages import Stages


def error_groups(labels: Tensor, is_missed: Tensor) -> Tensor:
    """Group 2c holds the rows of class c that a biased model gets right, and 2c + 1 those it misses."""
    return 2 * labels + is_missed.long()


def record_sizes(stages: Stages, train: Tensor, validation: Tensor) -> None:
    sizes = [torch.bincount(groups, minlength=2 * stages.class_count).tolist() for groups in (train, validation)]
    stages.details["inferred_group_sizes"] = dict(zip(("train", "validation"), sizes, strict=True))
