"""Opening a folder in timm's own format, as `timm.models.save_for_hf` writes it and the hub serves it."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from fairattn.errors import FairattnError
from fairattn.models.config import is_architecture_option
from fairattn.support.files import read_json

WEIGHTS = "model.safetensors"


def is_timm_folder(folder: Path) -> bool:
    settings = read_json(folder / "config.json") if (folder / "config.json").is_file() else {}
    return "architecture" in settings and "model_type" not in settings


def name_for_timm(folder: Path) -> str:
    if not (folder / WEIGHTS).is_file():  # timm would go on to unpickle pytorch_model.bin
        raise FairattnError(f"{folder} lacks {WEIGHTS}. Save the model again with safe_serialization=True.")
    for key in read_json(folder / "config.json").get("model_args") or {}:
        if not is_architecture_option(key):
            raise FairattnError(f"{folder} has {key!r} in model_args, which is no part of an architecture. Remove it.")
    return f"local-dir:{folder}"


def read(folder: Path) -> Any:
    import timm

    model = timm.create_model(name_for_timm(folder), pretrained=False)
    model.load_state_dict(load_file(folder / WEIGHTS))
    return model.eval()
