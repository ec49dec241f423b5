"""Just Train Twice (Liu et al. 2021): a second model that dwells on a short first one's errors."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor

from fairattn.errors import warn
from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.training.learner import Groups, error_groups
from fairattn.training.rows import SplitName

USUAL_ERROR_SHARE = 0.5


def upweight_for(error_share: float, error_rate: float) -> float:
    """The lambda under which errors take `error_share` of the draws, or 0 if they take more already."""
    if not 0 < error_rate < error_share:
        return 0.0
    return error_share / (1 - error_share) * (1 - error_rate) / error_rate - 1


@register_method("jtt")
class JTT(Method):
    class Config(Method.Config):
        first_epochs: float = Field(default=1, gt=0)
        upweight: Annotated[float, Field(ge=0)] | Literal["auto"] = 20.0  # lambda
        error_share: float = Field(default=USUAL_ERROR_SHARE, gt=0, lt=1)

        @model_validator(mode="after")
        def _share_needs_auto(self) -> Self:
            if self.upweight != "auto" and self.error_share != USUAL_ERROR_SHARE:
                raise ValueError("error_share sets the weight only with upweight=auto. Drop one of the two")
            return self

    def prepare(self, stages: Stages) -> None:
        first = stages.fit("first", epochs=self.config.first_epochs)

        def errors(split: SplitName) -> Tensor:
            return stages.logits(first, split).argmax(1) != stages.labels(split)

        missed = stages.compute("errors", lambda: {"train": errors("train"), "validation": errors("validation")})
        if not missed["train"].any():
            warn("JTT's first model makes no training errors, so the second is plain ERM. Lower method.first_epochs.")
        upweight = self.config.upweight
        if upweight == "auto":
            upweight = upweight_for(self.config.error_share, float(missed["train"].double().mean()))
        self.sampling_weights = 1 + upweight * missed["train"].double()
        share = float(self.sampling_weights[missed["train"]].sum() / self.sampling_weights.sum())
        stages.details |= {"upweight": upweight, "error_share": share}
        self.inferred_groups = Groups(
            error_groups(stages.labels("train"), missed["train"]),
            error_groups(stages.labels("validation"), missed["validation"]),
        )
        stages.details |= self.inferred_groups.record(stages.class_count)
