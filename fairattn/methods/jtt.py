"""Just Train Twice (Liu et al. 2021): a second model that dwells on a short first one's errors."""

from pydantic import Field
from torch import Tensor

from fairattn.errors import warn
from fairattn.methods.group_uses import error_groups, record_sizes
from fairattn.training.learner import Groups
from fairattn.training.method import Method, register_method
from fairattn.training.stages import SplitName, Stages


@register_method("jtt")
class JTT(Method):
    class Config(Method.Config):
        first_epochs: float = Field(default=1, gt=0)
        upweight: float = Field(default=20, ge=0)  # lambda

    def prepare(self, stages: Stages) -> None:
        first = stages.fit("first", epochs=self.config.first_epochs)

        def errors(split: SplitName) -> Tensor:
            return stages.logits(first, split).argmax(1) != stages.labels(split)

        missed = stages.compute("errors", lambda: {"train": errors("train"), "validation": errors("validation")})
        if not missed["train"].any():
            warn("JTT's first model makes no training errors, so the second is plain ERM. Lower method.first_epochs.")
        self.sampling_weights = 1 + self.config.upweight * missed["train"].double()
        self.inferred_groups = Groups(
            error_groups(stages.labels("train"), missed["train"]),
            error_groups(stages.labels("validation"), missed["validation"]),
        )
        record_sizes(stages, *self.inferred_groups)
