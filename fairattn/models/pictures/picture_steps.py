"""How a pretrained encoder wants its pictures, from its own files."""

from typing import Any

import numpy as np
from PIL import Image

from fairattn.attention.anatomy import is_transformers_model
from fairattn.errors import warn
from fairattn.models.pictures.own_pictures import OwnImagePreprocessing
from fairattn.models.preprocessing import ImagePreprocessing
from fairattn.models.pretrained import ModelUnavailableError, loading

_USUAL_SIZE, _USUAL_MEAN, _USUAL_STD = 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


def image_preprocessing(
    model: Any, name: str | None, size: int | None, *, as_square: bool = False
) -> ImagePreprocessing:
    """The model's own image processor. With a `size` or `as_square`, our central square in that processor's colours."""
    fixed = getattr(getattr(model, "patch_embed", None), "img_size", None)
    if stored := getattr(model, "pretrained_cfg", None):
        mean, std = (tuple(map(float, stored[key])) for key in ("mean", "std"))
        return ImagePreprocessing(size or (fixed or stored["input_size"])[-1], mean, std)
    config = getattr(model, "config", None)
    recorded = fixed[-1] if fixed else getattr(getattr(config, "vision_config", config), "image_size", None)
    if name and is_transformers_model(model):
        try:
            with loading(name):
                own = OwnImagePreprocessing.of_processor(name)
        except ModelUnavailableError:
            warn(f"{name!r} records no preprocessing, so ImageNet's mean and standard deviation are used.")
        else:
            return in_the_colours_of(own, size or own.size) if size or as_square else own
    return ImagePreprocessing(size or (recorded if isinstance(recorded, int) else _USUAL_SIZE), _USUAL_MEAN, _USUAL_STD)


def in_the_colours_of(own: OwnImagePreprocessing, size: int) -> ImagePreprocessing:
    """Measured, since processors also rescale, normalise twice or swap channels."""
    pixels = own([Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")])["pixel_values"]
    black, white, red = pixels[..., own.size // 2, own.size // 2].double().numpy()
    measured = np.array([-black / (white - black), 1 / (white - black)])
    is_as_recorded = np.allclose(measured, [own.mean, own.std], atol=1e-4)
    mean, std = np.array([own.mean, own.std], float).tolist() if is_as_recorded else measured.round(6).tolist()
    return ImagePreprocessing(size, tuple(mean), tuple(std), is_bgr=bool(abs(red - black).argmax() == 2))
