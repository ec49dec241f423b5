"""Automatic Feature Reweighting (Qiu et al. 2023): refit ERM's head on held-out rows, weighting those it doubts."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fairattn.experiments.method import Method
from fairattn.experiments.refitting import ENCODER_BUDGET_SHARE, head_inputs, head_of, minimize, set_head
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.groups.selection import choose
from fairattn.models.classifier import Classifier
from fairattn.training.loop import Selected
from fairattn.training.optimization import snapshot

Head = tuple[Tensor, Tensor]
STEP_SIZE, MOST_GRADIENT_NORM = 0.02, 1.0


def example_weights(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    confidence = logits.softmax(1).gather(1, labels[:, None]).squeeze(1)
    return (-gamma * confidence - torch.bincount(labels)[labels].log()).softmax(0)


def _problem(
    features: Tensor, labels: Tensor, head: Head, gamma: float, pull: float
) -> tuple[Callable[[], Tensor], Tensor, Tensor]:
    """The objective, and the weight and bias that it reads."""
    features, start = features.double(), [part.double() for part in head]
    weights = example_weights(F.linear(features, start[0], start[1]), labels, gamma)
    weight, bias = (part.clone().requires_grad_() for part in start)

    def objective() -> Tensor:
        losses = F.cross_entropy(F.linear(features, weight, bias), labels, reduction="none")
        return weights @ losses + pull * ((weight - start[0]).square().sum() + (bias - start[1]).square().sum())

    return objective, weight, bias


def refit(features: Tensor, labels: Tensor, head: Head, gamma: float, pull: float) -> dict[str, Tensor]:
    objective, weight, bias = _problem(features, labels, head, gamma, pull)
    minimize(objective, weight, bias)
    return {"weight": weight.float(), "bias": bias.float()}


def descent(features: Tensor, labels: Tensor, head: Head, gamma: float, pull: float, steps: int) -> Iterator[Head]:
    """The head after each step of clipped gradient descent on all the rows."""
    objective, weight, bias = _problem(features, labels, head, gamma, pull)
    optimizer = torch.optim.SGD([weight, bias], STEP_SIZE)
    for _ in range(steps):
        optimizer.zero_grad()
        objective().backward()
        nn.utils.clip_grad_norm_([weight, bias], MOST_GRADIENT_NORM)
        optimizer.step()
        yield weight.detach().float(), bias.detach().float()


@register_method("afr")
class AFR(Method):
    class Config(Method.Config):
        gamma: float = Field(default=4, ge=0)
        pull: float = Field(default=0.1, ge=0)  # lambda
        held_out: float = Field(default=0.2, gt=0, lt=1)
        steps: int | None = Field(default=None, ge=1)  # None minimises to the end

    def run(self, stages: Stages) -> Classifier:
        labels = stages.labels()
        order = torch.randperm(len(labels), generator=stages.generator("held out"))
        count = min(max(1, round(self.config.held_out * len(labels))), len(labels) - 1)
        held_out, first = order[:count], order[count:]
        model = stages.fit("erm", rows=first, select=True, budget_share=ENCODER_BUDGET_SHARE)

        def refit_head() -> dict[str, Tensor]:
            rows = head_inputs(stages, model, "train", held_out), labels[held_out]
            problem = (*rows, head_of(model), self.config.gamma, self.config.pull)
            if self.config.steps is None:
                return refit(*problem)
            return self._best_heads(stages, model, list(descent(*problem, self.config.steps)))

        refitted = stages.compute("head", refit_head)
        if self.config.steps is None:
            return set_head(model, **refitted)
        for place, criterion in enumerate(stages.criteria(self)):
            set_head(model, refitted["weight"][place], refitted["bias"][place])
            state = snapshot(model)
            stages.selected[criterion] = Selected(int(refitted["step"][place]), stages.validate(model, self), state)
        return set_head(model, refitted["weight"][0], refitted["bias"][0])

    def _best_heads(self, stages: Stages, model: Classifier, heads: list[Head]) -> dict[str, Tensor]:
        """The step that validation chooses under each of the recipe's criteria."""
        features = stages.features(model, "validation")
        rivals = {n: stages.rows.scores(F.linear(features, *head).numpy()) for n, head in enumerate(heads)}
        chosen = [
            len(heads) - 1 if criterion == "last" else choose(rivals, criterion, stages.class_count)
            for criterion in stages.criteria(self)
        ]
        weights, biases = zip(*(heads[n] for n in chosen), strict=True)
        return {"weight": torch.stack(weights), "bias": torch.stack(biases), "step": torch.tensor(chosen) + 1}
