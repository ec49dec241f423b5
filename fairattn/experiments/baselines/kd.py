"""Fairness through knowledge distillation (Chai et al. 2022): learn from an overfitted teacher's soft labels."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.models.classifier import Output
from fairattn.training.learner import Batch


@register_method("kd")
class KD(Method):
    class Config(Method.Config):
        teacher: str | None = None  # a model's name; the student's own by default
        teacher_epochs: float = Field(default=8, gt=0)
        temperature: float = Field(default=4, gt=0)
        soft_share: float = Field(default=0.5, ge=0, le=1)  # a

    targets: Tensor

    def prepare(self, stages: Stages) -> None:
        teacher = stages.fit("teacher", model=stages.new_model(self.config.teacher), epochs=self.config.teacher_epochs)
        logits = stages.compute("soft-labels", lambda: {"logits": stages.logits(teacher)})["logits"]
        soft, hard = (logits / self.config.temperature).softmax(1), F.one_hot(stages.labels(), stages.class_count)
        share = self.config.soft_share
        self.register_buffer("targets", share * soft + (1 - share) * hard, persistent=False)

    def loss(self, batch: Batch, output: Output) -> Tensor:
        return F.cross_entropy(output.logits, self.targets[batch.index])
