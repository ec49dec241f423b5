"""Uses of groups. Where the groups come from, inferred or true, is each method's own matter."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fairattn.experiments.method import Method
from fairattn.experiments.refitting import head_inputs, logistic_head, set_head
from fairattn.experiments.stages import Stages
from fairattn.groups.weights import equal_weights, kept_weights
from fairattn.models.classifier import Classifier, Output
from fairattn.training.learner import Batch, Learner

Use = Literal["sampling", "weights", "group_dro", "head"]
MOST_HEAD_ROWS = 40_000  # the head is fitted in memory


def equalizing_weights(groups: Tensor) -> Tensor:
    """Weights with mean 1 under which every group has the same total. Rows of group -1 get none."""
    return torch.from_numpy(equal_weights(groups.numpy()))


class UseConfig(Method.Config):
    use: Use = "sampling"
    head_c: float = Field(default=5e-4, gt=0)  # the inverse strength of the head's L2 penalty
    step_size: float = Field(default=0.01, gt=0)
    adjustment: float = Field(default=0.0, ge=0)


class WorstGroupLoss(nn.Module):
    """GroupDRO's online update (Sagawa et al. 2020). Groups without rows are dropped."""

    sizes: Tensor
    shares: Tensor

    def __init__(self, groups: Tensor, step_size: float, adjustment: float) -> None:
        super().__init__()
        self.step_size, self.adjustment = step_size, adjustment
        self.register_buffer("sizes", torch.bincount(groups[groups >= 0]), persistent=False)
        self.register_buffer("shares", (self.sizes > 0) / (self.sizes > 0).sum())

    def forward(self, losses: Tensor, groups: Tensor) -> Tensor:
        members = F.one_hot(groups, len(self.sizes)).to(losses.dtype)
        means = losses @ members / members.sum(0).clamp_min(1)
        adjusted = means.detach() + self.adjustment / self.sizes.clamp_min(1).sqrt()
        self.shares = (self.shares.log() + self.step_size * adjusted).softmax(0)
        return self.shares @ means


class GroupLearner(Learner):
    """Trains so that the given groups of the training rows count equally, or by the source's own `weights`."""

    groups: Tensor
    weights: Tensor

    def __init__(self, groups: Tensor, config: UseConfig, weights: Tensor | None = None) -> None:
        super().__init__()
        weights = equalizing_weights(groups) if weights is None else weights
        self.use = config.use
        self.register_buffer("groups", groups, persistent=False)
        self.register_buffer("weights", weights.float(), persistent=False)
        if self.use != "weights":
            self.sampling_weights = weights
        if self.use == "group_dro":
            self.worst_group = WorstGroupLoss(groups, config.step_size, config.adjustment)

    def loss(self, batch: Batch, output: Output) -> Tensor:
        losses = F.cross_entropy(output.logits, batch.label, reduction="none")
        if self.use == "group_dro":
            return self.worst_group(losses, self.groups[batch.index])
        return (losses * self.weights[batch.index]).mean() if self.use == "weights" else losses.mean()


def use_groups(stages: Stages, method: Method, groups: Tensor, weights: Tensor | None = None) -> Classifier:
    """The model that `method.config.use` makes of any source's groups of the training rows."""
    config: UseConfig = method.config
    if unknown := int((groups < 0).sum()):
        stages.warn(f"{unknown:,} training rows have no group, and this method does not train on them.")
    if config.use != "head":
        return stages.train(method, GroupLearner(groups, config, weights))
    model = stages.new_model()
    return set_head(model, **stages.compute("head", lambda: _fit_head(stages, model, groups, weights, config.head_c)))


def _fit_head(stages: Stages, model: Classifier, groups: Tensor, weights: Tensor | None, c: float) -> dict[str, Tensor]:
    """Only the last linear layer, on the untrained encoder. If rows are left out, small groups keep theirs."""
    waits = torch.empty(len(groups)).exponential_(generator=stages.generator("head rows"))
    waits /= equalizing_weights(groups).float()
    rows = waits.topk(min(int((groups >= 0).sum()), MOST_HEAD_ROWS), largest=False).indices.sort().values
    features, labels = head_inputs(stages, model, "train", rows), stages.labels()[rows]
    if weights is None:
        return logistic_head(features, labels, equalizing_weights(groups[rows]), stages.class_count, c)
    return logistic_head(
        features,
        labels,
        torch.from_numpy(kept_weights(weights.numpy(), groups.numpy(), rows.numpy())),
        stages.class_count,
        c,
    )
