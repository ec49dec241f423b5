"""GroupDRO (Sagawa et al. 2020) on the true groups: an upper reference."""

from typing import Literal

from fairattn.methods.groups import GroupTraining
from fairattn.training.method import register_method
from fairattn.training.stages import Stages


@register_method("group_dro")
class GroupDRO(GroupTraining):
    class Config(GroupTraining.Config):
        use: Literal["sampling", "weights", "group_dro"] = "group_dro"

    group_labels = "train"

    def prepare(self, stages: Stages) -> None:
        self.use_groups(stages.true_groups("train"))
