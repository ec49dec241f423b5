"""A stored model with its preprocessing, run on pictures or texts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairattn.devices import Halving, default_device
from fairattn.errors import FairattnError
from fairattn.models.batching import in_batches
from fairattn.models.classifier import call
from fairattn.models.preprocessing import ImagePreprocessing, ModelInputs, TextPreprocessing
from fairattn.models.storage import load


class Predictor:
    def __init__(self, path: Path) -> None:
        self.path, self.model = path, load(path)
        usage = getattr(self.model, "fairattn_usage", None)
        if usage is None or not isinstance(usage.preprocessing, ImagePreprocessing | TextPreprocessing):
            raise FairattnError(
                f"The model in {path} does not record how to read pictures or texts into classes. Name a folder from "
                "`fairattn train` on those, or open it in Python with fairattn.load."
            )
        self.classes: list[str] = list(usage.classes)
        self.preprocessing: ImagePreprocessing | TextPreprocessing = usage.preprocessing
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
        return self._checked(call(self.model, inputs))

    @torch.no_grad()
    def _run_as_they_fit(self, items: Sequence[Any]) -> np.ndarray:
        return self._checked(self._halving(partial(call, self.model), self.inputs(items)))

    def _checked(self, logits: torch.Tensor) -> np.ndarray:
        probabilities = logits.float().softmax(1).cpu().numpy()
        if not np.isfinite(probabilities).all():
            raise FairattnError(f"The model in {self.path} gives NaN. Restore it from a copy, or train it again.")
        return probabilities

    def probabilities(self, items: Iterable[Any]) -> Iterator[np.ndarray]:
        return in_batches(self._run_as_they_fit, items, self.preprocessing)
