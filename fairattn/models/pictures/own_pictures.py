"""Preparing pictures as a model's own library does, for a model that was trained elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from fairattn.data.images import WITHOUT_ALPHA
from fairattn.models.preprocessing import ImagePreprocessing, ModelInputs
from fairattn.models.pretrained import quiet_transformers

KIND = "own_image"
_TIMM_KEYS = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode")


@dataclass(frozen=True)
class OwnImagePreprocessing(ImagePreprocessing):
    """`steps` is timm's transform for the settings `timm`, or else a Hugging Face image processor."""

    steps: Any = field(repr=False)
    timm: dict[str, Any] | None = None

    @classmethod
    def of_timm(cls, settings: dict[str, Any]) -> Self:
        from timm.data import create_transform

        kept = {key: settings[key] for key in _TIMM_KEYS}
        steps = create_transform(**kept | {"input_size": tuple(kept["input_size"])})
        return cls(kept["input_size"][-1], tuple(kept["mean"]), tuple(kept["std"]), steps, kept)

    @classmethod
    def of_processor(cls, name: str, trust_remote_code: bool = False) -> Self:
        from transformers import AutoImageProcessor

        with quiet_transformers():
            steps = AutoImageProcessor.from_pretrained(name, trust_remote_code=trust_remote_code)
        size = steps([Image.new("RGB", (32, 32))], return_tensors="pt")["pixel_values"].shape[-1]
        known = getattr(steps, "data_config", {"mean": 0, "std": 1})  # a timm model inside transformers has this
        mean, std = (steps.image_mean, steps.image_std) if getattr(steps, "do_normalize", False) else (None, None)
        spread = (np.broadcast_to(values, 3).tolist() for values in (mean or known["mean"], std or known["std"]))
        return cls(size, *map(tuple, spread), steps)  # type: ignore[call-arg, arg-type]

    @property
    def decoded_size(self) -> None:
        """The library sees the whole picture, as it does where the model is used."""

    def __call__(self, images: Sequence[Image.Image], randoms: Sequence[Any] | None = None) -> ModelInputs:
        images = [image.info.get(WITHOUT_ALPHA, image) for image in images]  # as the libraries open them
        if self.timm is None:
            return {"pixel_values": self.steps(list(images), return_tensors="pt")["pixel_values"]}
        return {"pixel_values": torch.stack([self.steps(image) for image in images])}

    def arrays(self, images: Sequence[Image.Image], randoms: Sequence[Any] | None = None) -> dict[str, np.ndarray]:
        return {name: values.numpy() for name, values in self(images).items()}

    def shown(self, image: Image.Image, size: int) -> Image.Image:
        pixels = self([image])["pixel_values"][0].permute(1, 2, 0).numpy() * self.std + self.mean
        seen = Image.fromarray((255 * pixels).round().clip(0, 255).astype(np.uint8))
        return seen.resize((size, size), Image.Resampling.BICUBIC)

    def describe(self) -> dict[str, Any]:
        return {"kind": KIND, "size": self.size, "timm": self.timm}

    def fingerprint(self) -> str:
        return repr(self.timm or self.steps.to_dict())

    def save(self, folder: Path) -> None:
        if self.timm is None:
            self.steps.save_pretrained(folder)


def read(stored: dict[str, Any], folder: Path) -> OwnImagePreprocessing:
    if stored["timm"] is None:
        return OwnImagePreprocessing.of_processor(str(folder))
    return OwnImagePreprocessing.of_timm(stored["timm"])
