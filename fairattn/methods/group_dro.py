"""GroupDRO (Sagawa et al. 2020) on the true groups: an upper reference."""

from fairattn.methods.groups import GroupTraining, Use
from fairattn.training.method import register_method
from fairattn.training.stages import Stages


@register_method("group_dro")
class GroupDRO(GroupTraining):
    class Config(GroupTraining.Config):
        use: Use = "group_dro"

    group_labels = "train"

    def prepare(self, stages: Stages) -> None:
        self.use_groups(stages.true_groups("train"))
