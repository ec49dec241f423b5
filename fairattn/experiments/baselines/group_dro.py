"""GroupDRO (Sagawa et al. 2020) on the true groups: an upper reference."""

from fairattn.experiments.baselines.group_uses import Use, UseConfig, use_groups
from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.models.classifier import Classifier


@register_method("group_dro")
class GroupDRO(Method):
    class Config(UseConfig):
        use: Use = "group_dro"

    group_labels = "train"

    def run(self, stages: Stages) -> Classifier:
        return use_groups(stages, self, stages.true_groups("train"))
