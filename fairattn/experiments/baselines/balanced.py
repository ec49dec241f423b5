"""Classes sampled equally often."""

from fairattn.experiments.baselines.group_uses import equalizing_weights
from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages


@register_method("balanced")
class Balanced(Method):
    def prepare(self, stages: Stages) -> None:
        self.sampling_weights = equalizing_weights(stages.labels())
