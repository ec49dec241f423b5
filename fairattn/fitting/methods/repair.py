"""What `repair` runs: the engine on a trained model's last layer."""

from collections.abc import Callable

import numpy as np
import torch
from pydantic import Field
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.special import log_softmax
from torch import Tensor

from fairattn.errors import FairattnError
from fairattn.fitting.methods import by_label
from fairattn.fitting.methods import shortcut as sources
from fairattn.fitting.methods.findings import describe_groups
from fairattn.fitting.methods.head import read_head
from fairattn.fitting.methods.last_layer import Base, LastLayerMethod
from fairattn.fitting.methods.shortcut import Shortcut
from fairattn.groups.linear import Linear
from fairattn.groups.weights import equal_weights
from fairattn.groups.windows import Windows
from fairattn.models.classifier import Classifier
from fairattn.training.stages import Stages

ORIGINAL = "original"
MEMORISED_LOSS = 0.05
CLEARLY_BETTER = 0.1  # the mean class's accuracy, with the classes in another order

Labelled = tuple[np.ndarray, np.ndarray]  # what the last layer reads, and the classes


class Repair(LastLayerMethod):
    """Its stages are given the trained model as their new one."""

    class Config(LastLayerMethod.Config):
        max_accuracy_loss: float | None = Field(default=0.03, ge=0, le=1)

    def __init__(self, config: Config, rounded: Callable[[Tensor], Tensor], checks_order: bool) -> None:
        super().__init__(config)
        self._rounded, self._checks_order = rounded, checks_order

    def rounded(self, weights: Tensor) -> Tensor:
        return self._rounded(weights)

    def run(self, stages: Stages) -> Classifier:
        original, rows = stages.new_model(), sources.rows_in_memory(stages)
        if stages.is_multi_label:
            return by_label.repair(self, stages, original, ORIGINAL)
        if self._checks_order:
            _check_class_order(stages, original)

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
            encoded = np.vstack([shortcut.features, shortcut.validation_features])
            directions = shortcut.directions(stages).read_from(inputs, encoded)
            is_whole = stages.backbone_of(original).feeds["validation"].counts is None
            held_out = Windows.single(validation[0]) if is_whole else stages.windows(original, "validation")
            return {ORIGINAL: Base.of(original, held_out, directions, known=inputs)}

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


def _check_class_order(stages: Stages, original: Classifier) -> None:
    """Before anything is stored, so that the corrected command may use the same folder."""
    with stages.charging("class-order"):
        logits = stages.logits(original, "validation").numpy()
    labels, count = stages.labels("validation").numpy(), stages.class_count
    answers = (logits - np.average(logits, 0, equal_weights(labels))).argmax(1)  # whatever its threshold
    shares = coo_array((equal_weights(labels) / len(labels), (answers, labels)), (count, count)).toarray()
    order = linear_sum_assignment(shares, maximize=True)[1]
    own, best = np.trace(shares), shares[np.arange(count), order].sum()
    noise = np.sqrt(np.square(equal_weights(labels)).sum()) / len(labels)
    if best - own > max(CLEARLY_BETTER, 3 * noise):
        raise FairattnError(
            f"The model gets {own:.0%} of the mean class right, and {best:.0%} if its outputs mean other classes than "
            "their names or numbers say, so its classes seem to be in another order. If so, set "
            f"model.classes=[{','.join(stages.classes[code] for code in order)}]. If not, list them there as they are."
        )
