"""What `debias` added to a model: its options and its weights."""

from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import nn

from fairattn.attention.anatomy import anatomy_of, without_peft
from fairattn.attention.config import DebiasConfig
from fairattn.support.files import replacing

ADDED_WEIGHTS = "fairattn.safetensors"


def config_of(model: Any) -> DebiasConfig | None:
    """The options that the model was debiased with."""
    model = without_peft(model)
    return getattr(getattr(model, "base_model", model), "fairattn_config", None)


def added_modules(model: Any) -> nn.ModuleDict:
    """Under names that do not change when transformers renames its layers."""
    anatomy = anatomy_of(model)
    added = {f"layer{n}": part.fairattn for n, part in enumerate(anatomy.attentions) if hasattr(part, "fairattn")}
    if hasattr(anatomy.encoder, "fairattn_appended"):
        added["appended"] = anatomy.encoder.fairattn_appended.block
    return nn.ModuleDict(added)


def save_added_weights(model: Any, folder: Path) -> None:
    tensors = {name: value.detach().cpu().contiguous() for name, value in added_modules(model).state_dict().items()}
    with replacing(folder / ADDED_WEIGHTS) as temporary:
        save_file(tensors, temporary)
