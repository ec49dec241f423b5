"""Product of experts (Clark et al. 2019): the model learns what a weak, shortcut-prone expert leaves unexplained."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairattn.fitting.methods.error_groups import error_groups, record_sizes
from fairattn.fitting.methods.sparse import sparse_regression
from fairattn.models.classifier import Output
from fairattn.training.learner import Batch, Groups
from fairattn.training.method import Method
from fairattn.training.stages import SplitName, Stages

Cues = Callable[[SplitName, Tensor], Tensor]
AGAINST_SHARE = 0.1
_BLOCK = 16_384


def word_cues(stages: Stages, rows: Tensor, most: int) -> Cues:
    """Which of the most common words each text holds. The two texts of a pair are kept apart."""
    from sklearn.feature_extraction.text import CountVectorizer

    counters = [
        CountVectorizer(binary=True, max_features=most, token_pattern=r"\w+").fit([*column, "_"])  # never no words
        for column in zip(*stages.texts("train", rows), strict=True)
    ]

    def cues(split: SplitName, chosen: Tensor) -> Tensor:
        columns = zip(counters, zip(*stages.texts(split, chosen), strict=True), strict=True)
        return torch.cat(
            [torch.tensor(counter.transform(texts).toarray()).float() for counter, texts in columns], dim=1
        )

    return cues


def against_the_expert(chances: Tensor, labels: Tensor) -> Tensor:
    """The tenth of each class to which the expert gives the least chance, or all that tie for the very least."""
    own, is_against = chances.gather(1, labels[:, None]).squeeze(1), torch.zeros_like(labels, dtype=torch.bool)
    for label in labels.unique():
        values = own[labels == label]
        is_least = (values == values.min()) & (values < values.max())
        is_against[labels == label] = (values < values.quantile(AGAINST_SHARE)) | is_least
    return is_against


class ProductOfExperts(Method):
    class Config(Method.Config):
        penalty: float = Field(default=0.002, gt=0)  # L1, on the mean loss; more leaves the expert fewer cues
        strength: float = Field(default=1, gt=0)  # above 1, it makes up for how the penalty shrinks the cues
        scale_prior: bool = True  # whether `strength` also multiplies the classes' shares, which favours rare ones
        words: int = Field(default=500, ge=1, le=10_000)
        expert_rows: int = Field(default=20_000, ge=4)  # the expert trains in memory, on at most so many rows

    expert: Tensor
    expert_stage = "expert"

    def prepare(self, stages: Stages) -> None:
        found = stages.compute(self.expert_stage, lambda: fit_expert(stages, self.config))
        labels = {"train": stages.labels("train"), "validation": stages.labels("validation")}
        expert = self.config.strength * found["train"]
        if not self.config.scale_prior:
            sizes = torch.bincount(labels["train"], minlength=stages.class_count).clamp_min(1)
            expert -= (self.config.strength - 1) * (sizes / sizes.sum()).log()
        self.register_buffer("expert", expert, persistent=False)
        self.inferred_groups = Groups(*(error_groups(y, against_the_expert(found[s], y)) for s, y in labels.items()))
        record_sizes(stages, *self.inferred_groups)

    def loss(self, batch: Batch, output: Output) -> Tensor:
        return F.cross_entropy(output.logits + self.expert[batch.index], batch.label)


def fit_expert(stages: Stages, config: ProductOfExperts.Config) -> dict[str, Tensor]:
    """The expert's log-chances of each class, by split."""
    labels = stages.labels()
    rows = torch.randperm(len(labels), generator=stages.generator("expert rows"))[: config.expert_rows]
    cues = word_cues(stages, rows, config.words) if stages.is_text else stages.summaries
    weight, bias = sparse_regression(
        cues("train", rows), labels[rows], stages.class_count, 1 / (config.penalty * len(rows))
    )

    def log_chances(split: SplitName) -> Tensor:
        blocks = torch.arange(len(stages.labels(split))).split(_BLOCK)
        return torch.cat([F.linear(cues(split, block), weight, bias).log_softmax(1) for block in blocks])

    return {"train": log_chances("train"), "validation": log_chances("validation")}
