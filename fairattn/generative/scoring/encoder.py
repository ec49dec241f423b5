"""Any timm or Hugging Face vision model, or a trained classifier, as a function from pictures to features."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairattn.attention.anatomy import is_transformers_model
from fairattn.data.inputs import Inputs
from fairattn.errors import explained
from fairattn.generative.config import PIXELS
from fairattn.generative.pictures import square_pixels
from fairattn.models import pretrained
from fairattn.models.batching import blocks
from fairattn.models.classifier import MISFIT_ERRORS, call, linear_inputs
from fairattn.models.embedding import has_class_token
from fairattn.models.opening import is_ours, open_model
from fairattn.models.preprocessing import ImagePreprocessing
from fairattn.support.console import progress
from fairattn.support.devices import Halving, default_device
from fairattn.support.prefetch import prefetched, workers_for

PIXELS_SIDE = 16
PIXELS_PER_BATCH = 2**19


class ImageEncoder:
    """A fairattn model gives what its head reads. Any other gives its class token, or without one the mean."""

    def __init__(self, name: str, image_size: int | None = None, trust_remote_code: bool = False) -> None:
        opened = open_model(name, encodes="image", image_size=image_size, trust_remote_code=trust_remote_code)
        self.name = name
        self._is_ours = is_ours(Path(name).expanduser())
        steps = opened.picture_encoding(image_size, as_square=True)
        whole = opened.model
        self.model = whole if self._is_ours else getattr(whole, "vision_model", getattr(whole, "base_model", whole))
        self.steps = ImagePreprocessing(image_size or steps.size, steps.mean, steps.std, is_bgr=steps.is_bgr)
        state = hashlib.sha256(self.steps.fingerprint().encode())
        for part, weight in self.model.named_parameters():
            if self._is_ours or not pretrained.is_unused(part):
                state.update(weight.detach().flatten().view(torch.uint8).numpy().data)
        self.fingerprint = state.hexdigest()[:12]
        self.device = default_device()
        self.model.eval().to(self.device)

    @torch.no_grad()
    def __call__(self, pictures: Inputs) -> np.ndarray:
        parts, done, size, halving = [], 0, self.steps.size, Halving()
        workers = workers_for(self.device.type) if pictures.is_thread_safe else 1
        squares = prefetched(lambda row: self.steps.square(pictures.get(row, size)), range(len(pictures)), workers)
        problem = f"The encoder {self.name!r} does not run on pictures of {size} pixels"
        with progress(f"encoding with {self.name}", len(pictures)) as advance:
            for block in blocks(squares, max(8, PIXELS_PER_BATCH // size**2)):
                inputs = {"pixels": self.steps(block)["pixel_values"].to(self.device)}
                with explained(problem, "Choose another encoder or size", *MISFIT_ERRORS):
                    features = halving(lambda part: self._features(**part), inputs)
                parts.append(features.float().cpu().numpy().copy())  # a view would keep all tokens
                advance(done := done + len(block))
        return np.concatenate(parts)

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


class PixelEncoder:
    """A picture's own colours at 16 x 16, which needs no download and sees only its coarse look."""

    name = PIXELS

    def __init__(self, image_size: int | None = None) -> None:
        self.size = image_size or PIXELS_SIDE
        self.fingerprint = f"{self.size} x {self.size}"

    def __call__(self, pictures: Inputs) -> np.ndarray:
        return np.asarray(square_pixels(pictures, self.size), dtype=np.float32).reshape(len(pictures), -1) / 255


Encoder = PixelEncoder | ImageEncoder


def encoder_named(name: str, image_size: int | None = None, trust_remote_code: bool = False) -> Encoder:
    return PixelEncoder(image_size) if name == PIXELS else ImageEncoder(name, image_size, trust_remote_code)
