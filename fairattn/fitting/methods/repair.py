"""What `repair` runs: the engine on a trained model's last layer."""

from collections.abc import Callable

import numpy as np
import torch
from pydantic import Field
from scipy.special import log_softmax
from torch import Tensor

from fairattn.fitting.methods import shortcut as sources
from fairattn.fitting.methods.findings import describe_groups
from fairattn.fitting.methods.head import read_head
from fairattn.fitting.methods.last_layer import Base, LastLayerMethod
from fairattn.fitting.methods.shortcut import Shortcut
from fairattn.groups.linear import Linear
from fairattn.models.classifier import Classifier
from fairattn.training.stages import Stages

ORIGINAL = "original"
MEMORISED_LOSS = 0.05

Labelled = tuple[np.ndarray, np.ndarray]  # what the last layer reads, and the classes


class Repair(LastLayerMethod):
    """Its stages are given the trained model as their new one."""

    class Config(LastLayerMethod.Config):
        max_accuracy_loss: float | None = Field(default=0.03, ge=0, le=1)

    def __init__(self, config: Config, rounded: Callable[[Tensor], Tensor]) -> None:
        super().__init__(config)
        self._rounded = rounded

    def rounded(self, weights: Tensor) -> Tensor:
        return self._rounded(weights)

    def run(self, stages: Stages) -> Classifier:
        original, rows = stages.new_model(), sources.rows_in_memory(stages)

        def read() -> dict[str, Tensor]:
            train = stages.features(original, "train", torch.from_numpy(rows))
            return {"train": train, "validation": stages.features(original, "validation")}

        features = stages.compute(ORIGINAL, read)
        train = features["train"].numpy(), stages.labels().numpy()[rows]
        validation = features["validation"].numpy(), stages.labels("validation").numpy()
        _check_rows(stages, read_head(original), train, validation)
        shortcut = _find_shortcut(stages)
        self.inferred_groups = shortcut.as_groups()

        def read_bases() -> dict[str, Base]:
            inputs = np.vstack([train[0], validation[0]])
            known = np.vstack([shortcut.features, shortcut.validation_features])
            return {ORIGINAL: Base.of(original, validation[0], shortcut.directions(stages).read_from(inputs, known))}

        return self.conclude(stages, {ORIGINAL: original}, read_bases)


def _find_shortcut(stages: Stages) -> Shortcut:
    reads_words = stages.is_pair and not any(stages.allowed_values(split) for split in ("train", "validation"))
    encoder = None if reads_words else stages.frozen_model()
    with stages.charging(sources.STAGE):
        shortcut = sources.from_words(stages) if encoder is None else sources.from_features(stages, encoder)
        describe_groups(stages, shortcut)
    return shortcut


def _check_rows(stages: Stages, head: Linear, train: Labelled, validation: Labelled) -> None:
    losses = {
        name: -log_softmax(head(features), 1)[np.arange(len(labels)), labels].mean()
        for name, (features, labels) in (("train", train), ("validation", validation))
    }
    if low := [f"{loss:.3f} on the {name} rows" for name, loss in losses.items() if loss < MEMORISED_LOSS]:
        stages.warn(
            f"The rows look memorised: the original's loss is {' and '.join(low)}. If it was trained on them, they "
            "hide its errors and a repair does not work. Give rows that it has not seen."
        )
    features, labels = train
    hits = head(features).argmax(1) == labels
    if (reached := np.mean([hits[labels == label].mean() for label in np.unique(labels)])) <= 1 / stages.class_count:
        stages.warn(
            f"The original is no better than chance: it gets {reached:.0%} of the mean class right. Check that the "
            "data's classes mean what the model's do; model.classes gives their order."
        )
