"""An encoder of texts or pictures from a name, a folder or a model, with the preprocessing that it expects."""

import copy
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fairattn.attention.added import ADDED_WEIGHTS
from fairattn.attention.anatomy import is_transformers_model, without_peft
from fairattn.data.config import DataConfig
from fairattn.errors import FairattnError
from fairattn.models import pretrained
from fairattn.models.adapter_folder import ADAPTER_SETTINGS
from fairattn.models.config import ModelConfig
from fairattn.models.preprocessing import ImagePreprocessing, TensorPreprocessing, TextPreprocessing
from fairattn.models.storage import DESCRIPTION, load

USUAL_MAX_LENGTH = DataConfig.model_fields["max_length"].default


def is_ours(folder: Path) -> bool:
    return any(os.path.isfile(folder / file) for file in (DESCRIPTION, f"model/{DESCRIPTION}", ADDED_WEIGHTS))  # noqa: PTH113  (never raises)


def open_encoder(
    encoder: Any, for_pictures: bool, image_size: int | None, trust_remote_code: bool
) -> tuple[Any, str | None]:
    """The model, and where its tokenizer or picture settings are. `for_pictures` picks a side of CLIP and its kin."""
    if isinstance(encoder, str | os.PathLike):
        source: str | None = os.path.expanduser(encoder)  # noqa: PTH111  (a Path would drop the ./ of a folder)
        with torch.random.fork_rng(devices=[]):  # unused heads are drawn at random
            model = _named(str(source), for_pictures, image_size, trust_remote_code)
        source = pretrained.inside_run(str(source))
        if os.path.isfile(f"{source}/{ADAPTER_SETTINGS}") and not any(Path(source).glob("tokenizer*")):  # noqa: PTH113
            source = model.name_or_path
    elif isinstance(encoder, torch.nn.Module) and not hasattr(encoder, "tokenize"):
        model = without_peft(getattr(encoder, "_orig_mod", encoder))
        source = getattr(model, "name_or_path", None) or None
    else:
        raise FairattnError(
            f"The encoder is a {type(encoder).__name__}. Pass a name, a folder, or a timm or transformers model first, "
            "and the texts or pictures second."
        )
    if hasattr(model, "vision_model") and hasattr(model, "text_model"):
        model = model.vision_model if for_pictures else model.text_model
    return model, source


def _named(name: str, for_pictures: bool, image_size: int | None, trust_remote_code: bool) -> Any:
    """Loaded as the trainer does wherever it could, so that both give the same features."""
    if is_ours(Path(name)) or any(os.path.isfile(f"{name}/{file}") for file in (ADAPTER_SETTINGS, "recipe.yaml")):  # noqa: PTH113
        return load(name)
    config = ModelConfig(name=name)
    if pretrained.is_timm_name(name):
        return pretrained.timm_model(config, 0, image_size)
    import transformers

    with pretrained.loading(name, pretrained.timm_hint(name)), pretrained.quiet_transformers():
        settings = transformers.AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
    if hasattr(settings, "fairattn"):
        return load(name)
    takes_pictures = type(settings) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    if takes_pictures and (for_pictures or not hasattr(settings, "text_config")):
        return pretrained.transformers_model(config, "image", ("0", "1"), image_size, trust_remote_code)
    if type(settings) in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING and not settings.is_encoder_decoder:
        return pretrained.transformers_model(config, "text", ("0", "1"), None, trust_remote_code)
    model = pretrained.headless_model(name, trust_remote_code)
    if getattr(model.config, "mask_ratio", 0):  # a masked autoencoder drops random patches even in evaluation
        model.config.mask_ratio = 0.0
    return model


def _recorded(model: Any) -> Any:
    steps = getattr(getattr(model, "fairattn_usage", None), "preprocessing", None)
    if isinstance(steps, TensorPreprocessing):
        raise FairattnError(
            "This run was trained on tensors, so it does not record how to read texts or pictures. "
            "Name its pretrained encoder."
        )
    return steps


def picture_steps(model: Any, source: str | None, image_size: int | None) -> ImagePreprocessing:
    if is_transformers_model(model) and model.main_input_name != "pixel_values":
        raise FairattnError(f"A {type(model).__name__} reads neither texts nor pictures. Name an encoder that does.")
    if getattr(getattr(model, "config", None), "mask_ratio", 0):
        raise FairattnError("This model hides random patches. Set its config.mask_ratio to 0.")
    steps = _recorded(model) or pretrained.image_preprocessing(model, source, image_size)
    return replace(steps, size=image_size or steps.size)


def text_steps(
    model: Any, source: str | None, max_length: int | None, tokenizer: Any, trust_remote_code: bool
) -> TextPreprocessing:
    """It may set the model's padding token."""
    steps = _recorded(model)
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = pretrained.tokenizer_of(os.fspath(tokenizer), trust_remote_code, model)
    elif hasattr(tokenizer, "all_special_tokens"):
        tokenizer = pretrained.able_to_pad(copy.deepcopy(tokenizer), "tokenizer=", model)
    elif tokenizer is not None:
        raise FairattnError(f"The tokenizer is a {type(tokenizer).__name__}. Pass one of transformers, or its name.")
    elif steps is not None:
        tokenizer = steps.tokenizer
    elif source is not None:
        tokenizer = pretrained.tokenizer_of(source, trust_remote_code, model)
    else:
        raise FairattnError("The model does not say where its tokenizer is. Pass it, or its name, as tokenizer=.")
    wanted = max_length or (steps.max_length if steps else USUAL_MAX_LENGTH)
    return TextPreprocessing(tokenizer, pretrained.longest_text(model, wanted), ())
