"""Any timm or Hugging Face vision model, or a trained classifier, as a function from pictures to features."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairattn.attention.anatomy import is_transformers_model
from fairattn.console import progress
from fairattn.data.inputs import Inputs
from fairattn.devices import Halving, default_device
from fairattn.errors import FairattnError, first_line
from fairattn.models import pretrained
from fairattn.models.batching import blocks
from fairattn.models.classifier import call, linear_inputs
from fairattn.models.config import ModelConfig
from fairattn.models.embedding import has_class_token
from fairattn.models.opening import is_ours
from fairattn.models.preprocessing import ImagePreprocessing
from fairattn.models.storage import load
from fairattn.prefetch import prefetched, workers_for

PIXELS_PER_BATCH = 2**19


class ImageEncoder:
    """A fairattn model gives what its head reads. Any other gives its class token, or without one the mean."""

    def __init__(self, name: str, image_size: int | None = None, trust_remote_code: bool = False) -> None:
        self.name, folder = name, Path(name).expanduser()
        self._is_ours = is_ours(folder)
        if self._is_ours:
            self.model = load(folder)
        elif pretrained.is_timm_name(name):
            self.model = pretrained.timm_model(ModelConfig(name=name), 0, image_size)
        else:
            self.model = pretrained.vision_encoder(name, trust_remote_code)
        steps = getattr(getattr(self.model, "fairattn_usage", None), "preprocessing", None)
        if steps is None:
            steps = pretrained.image_preprocessing(self.model, name, image_size)
        elif not isinstance(steps, ImagePreprocessing):
            raise FairattnError(f"The encoder {name!r} does not read pictures. Name one that does.")
        self.steps = ImagePreprocessing(image_size or steps.size, steps.mean, steps.std)
        state = hashlib.sha256(self.steps.fingerprint().encode())
        for part, weight in self.model.named_parameters():
            if self._is_ours or not pretrained.is_unused(part):
                state.update(weight.detach().flatten().view(torch.uint8).numpy().data)
        self.fingerprint = state.hexdigest()[:12]
        self.device = default_device()
        self.model.eval().to(self.device)

    @torch.no_grad()
    def __call__(self, pictures: Inputs) -> np.ndarray:
        found, done, size, halving = [], 0, self.steps.size, Halving()
        workers = workers_for(self.device.type) if pictures.is_thread_safe else 1
        squares = prefetched(lambda row: self.steps.square(pictures.get(row, size)), range(len(pictures)), workers)
        with progress(f"encoding with {self.name}", len(pictures)) as advance:
            for block in blocks(squares, max(8, PIXELS_PER_BATCH // size**2)):
                inputs = {"pixels": self.steps(block)["pixel_values"].to(self.device)}
                try:
                    features = halving(lambda part: self._features(**part), inputs)
                    found.append(features.float().cpu().numpy().copy())  # a view would keep all tokens
                except FairattnError:
                    raise
                except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
                    raise FairattnError(
                        f"The encoder {self.name!r} does not run on pictures of {size} pixels: {first_line(error)}. "
                        "Choose another encoder or size."
                    ) from error
                advance(done := done + len(block))
        return np.concatenate(found)

    def _features(self, pixels: Tensor) -> Tensor:
        if self._is_ours:
            with linear_inputs(self.model) as seen:
                call(self.model, {"pixel_values": pixels})
            return seen[-1][1].flatten(1)
        if not is_transformers_model(self.model):
            return self.model(pixels)
        tokens: Any = self.model(pixel_values=pixels).last_hidden_state
        if tokens.ndim == 4:
            return tokens.mean((2, 3))
        return tokens[:, 0] if has_class_token(self.model) else tokens.mean(1)
