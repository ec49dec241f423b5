"""Deep Feature Reweighting (Kirichenko et al. 2023): refit ERM's head on group-balanced validation rows."""

import torch
from pydantic import Field
from torch import Tensor

from fairattn.experiments.method import Method
from fairattn.experiments.refitting import ENCODER_BUDGET_SHARE, as_tensors, head_inputs, set_head
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.groups.linear import Linear, Standardizer
from fairattn.models.classifier import Classifier
from fairattn.training.sparse import sparse_regression

MOST_ROWS_OF_A_GROUP = 5000


def balanced_sample(groups: Tensor, generator: torch.Generator) -> Tensor:
    members = [torch.nonzero(groups == group).squeeze(1) for group in groups.unique()]
    size = min(MOST_ROWS_OF_A_GROUP, *map(len, members))
    return torch.cat([rows[torch.randperm(len(rows), generator=generator)[:size]] for rows in members])


@register_method("dfr")
class DFR(Method):
    class Config(Method.Config):
        c: float = Field(default=0.3, gt=0)  # the inverse strength of the L1 penalty
        refits: int = Field(default=20, ge=1)

    group_labels = "validation"

    def run(self, stages: Stages) -> Classifier:
        model = stages.fit("erm", select=True, budget_share=ENCODER_BUDGET_SHARE)
        return set_head(model, **stages.compute("head", lambda: self._refit(stages, model)))

    def _refit(self, stages: Stages, model: Classifier) -> dict[str, Tensor]:
        groups = stages.true_groups("validation")
        rows = torch.nonzero(groups >= 0).squeeze(1)
        features, labels = head_inputs(stages, model, "validation", rows).numpy(), stages.labels("validation")[rows]
        standardize = Standardizer.of(features)
        generator, fits = stages.generator("samples"), []
        for _ in range(self.config.refits):
            sample = balanced_sample(groups[rows], generator)
            standardised = torch.from_numpy(standardize(features[sample.numpy()])).double()
            fits.append(sparse_regression(standardised, labels[sample], stages.class_count, self.config.c))
        mean = Linear(*(torch.stack(parts).mean(0).numpy() for parts in zip(*fits, strict=True)))
        return as_tensors(standardize.folded(mean))
