"""What the stages need of a method: its loss, how it draws rows, and its groups."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.attention.collective import gather_rows
from fairattn.models.classifier import Classifier, Output
from fairattn.models.preprocessing import ModelInputs

GroupLabels = Literal["none", "validation", "train"]


@dataclass(frozen=True)
class Batch:
    """`index` (rows of the training split) and `label` span all processes. `inputs` are this process's share."""

    index: Tensor
    inputs: ModelInputs
    label: Tensor


class Groups(NamedTuple):
    """A group number for each row. Inferred groups keep the classes apart."""

    train: Tensor
    validation: Tensor

    def record(self, class_count: int) -> dict[str, Any]:
        """What a result says of groups that come two to a class."""
        sizes = {name: torch.bincount(ids, minlength=2 * class_count).tolist() for name, ids in self._asdict().items()}
        return {"inferred_group_sizes": sizes}


def run_model(model: Classifier, batch: Batch) -> Output:
    """The model's output for the whole batch, so that a method is the same on one process and on many."""
    return Output(*map(gather_rows, model(batch.inputs)))


class Learner(nn.Module):
    """Plain training. `Method` adds the recipe's keys and the order of stages."""

    group_labels: ClassVar[GroupLabels] = "none"

    def __init__(self) -> None:
        super().__init__()
        self.sampling_weights: Tensor | None = None  # rows are drawn in proportion, instead of shuffled
        self.inferred_groups: Groups | None = None  # selection goes by the worst of them
        self.own_lr: float | None = None  # for the method's own parameters

    def prepare(self, stages: Any) -> None:
        """Run earlier stages, and set up whatever `loss` needs."""

    def loss(self, batch: Batch, output: Output) -> Tensor:
        """The batch's loss. The alignment term of debiased attention is added to it."""
        return F.cross_entropy(output.logits, batch.label)


def error_groups(labels: Tensor, is_missed: Tensor) -> Tensor:
    """Group 2c holds the rows of class c that a biased model gets right, and 2c + 1 those it misses."""
    return 2 * labels + is_missed.long()
