"""A classifier together with the feeds that it reads, and its last layer as arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from fairattn.errors import FairattnError
from fairattn.groups.linear import Linear
from fairattn.groups.windows import Windows
from fairattn.models.classifier import Classifier
from fairattn.training.batches import derived_seed
from fairattn.training.encoding.backbone import Backbone


@dataclass(frozen=True, eq=False)
class BoundModel:
    classifier: Classifier
    backbone: Backbone

    @classmethod
    def new(cls, backbone: Backbone) -> "BoundModel":
        return cls(backbone.template.fresh_copy(), backbone)

    def derived(self, change: Callable[[Classifier], Classifier]) -> "BoundModel":
        """The model that `change` makes of it, on the same frozen layers. Its new weights follow the seed."""
        session = self.backbone.session
        torch.default_generator.manual_seed(derived_seed(session.config.seed, "derived model"))
        return BoundModel(change(self.classifier).to(session.device), self.backbone)

    def with_last_layer(self, layer: Linear) -> "BoundModel":
        return BoundModel(set_last_layer(self.classifier.fresh_copy(), layer), self.backbone)

    def logits(self, split: str, rows: np.ndarray | None = None) -> np.ndarray:
        return self.backbone.logits(self.classifier, split, rows).numpy()

    def windows(self, split: str, rows: np.ndarray | None = None) -> Windows:
        """What its last layer reads."""
        return self.backbone.windows(self.classifier, split, rows)

    def check_ends_in_its_last_layer(self, split: str, rows: np.ndarray) -> None:
        windows = self.windows(split, rows[:8])
        logits = replace(windows, values=last_layer_of(self.classifier)(windows.values)).as_logits()
        # Loose, because of mixed precision. A second head, as in distilled DeiT, is far outside it.
        if not np.allclose(logits, self.logits(split, rows[:8]), 0.05, 0.05):
            raise FairattnError(
                "This method needs a model whose logits come from one linear layer. Choose another of either."
            )

    def last_layer_inputs(self, split: str, rows: np.ndarray) -> np.ndarray:
        self.check_ends_in_its_last_layer(split, rows)
        return self.windows(split, rows).mean()


def read_linear(module: nn.Linear, width: int | None = None) -> Linear:
    bias = torch.zeros(module.out_features) if module.bias is None else module.bias
    return Linear(*(part.detach().float().cpu().numpy().copy() for part in (module.weight[:, :width], bias)))


@torch.no_grad()
def write_linear(module: nn.Linear, layer: Linear, width: int | None = None) -> None:
    module.weight[:, :width].copy_(torch.tensor(layer.weight, dtype=torch.float32))
    if module.bias is not None:
        module.bias.copy_(torch.tensor(layer.bias, dtype=torch.float32))


def last_layer_of(model: Classifier) -> Linear:
    return read_linear(model.head, model.head_width)


def set_last_layer(model: Classifier, layer: Linear) -> Classifier:
    if layer.bias.any():
        check_has_bias(model)
    write_linear(model.head, layer, model.head_width)
    return model


def check_has_bias(model: Classifier) -> None:
    if model.head.bias is None:
        raise FairattnError("This method refits the head's weights and bias, and the head has no bias. Give it one.")
