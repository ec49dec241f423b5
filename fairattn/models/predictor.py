"""A classifier with its preprocessing, run on pictures or texts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from fairattn.errors import FairattnError
from fairattn.models.batching import as_probabilities, logits_of
from fairattn.models.classifier import call
from fairattn.models.opened import OpenModel
from fairattn.models.preprocessing import ImagePreprocessing, ModelInputs, TextPreprocessing
from fairattn.support.devices import Halving, default_device


class Predictor:
    def __init__(self, opened: OpenModel) -> None:
        """It takes the model over."""
        steps = opened.preprocessing
        opened.check_classifies()
        self.is_multi_label = opened.has_independent_classes
        if isinstance(steps, TextPreprocessing) and not steps.columns:
            steps = replace(steps, columns=("text",))
        self.title, self.model, self.classes, self.preprocessing = opened.title, opened.model, opened.classes, steps
        self.device, self._halving = default_device(), Halving()
        self.model.to(self.device)

    @property
    def image_size(self) -> int | None:
        return self.preprocessing.size if isinstance(self.preprocessing, ImagePreprocessing) else None

    def inputs(self, items: Sequence[Any]) -> ModelInputs:
        return {name: tensor.to(self.device) for name, tensor in self.preprocessing(items).items()}

    @torch.no_grad()
    def run(self, inputs: ModelInputs) -> np.ndarray:
        """All the rows in one pass, for callers that watch the model."""
        return as_probabilities(self._checked(call(self.model, inputs)), self.is_multi_label)

    @torch.no_grad()
    def logits(self, items: Sequence[Any]) -> np.ndarray:
        return self._checked(self._halving(partial(call, self.model), self.inputs(items)))

    def _checked(self, logits: torch.Tensor) -> np.ndarray:
        if not np.isfinite(found := logits.float().cpu().numpy()).all():
            raise FairattnError(f"The model in {self.title} gives NaN. Restore it from a copy, or train it again.")
        return found

    def probabilities(self, items: Iterable[Any]) -> Iterator[np.ndarray]:
        return (as_probabilities(row, self.is_multi_label) for row in logits_of(self.logits, items, self.preprocessing))
