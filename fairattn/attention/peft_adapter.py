"""Debiased attention under peft, which would freeze what `debias` added and leave it out of an adapter's folder."""

import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from fairattn.attention.anatomy import (
    ADDED_WEIGHTS,
    added_modules,
    config_of,
    is_peft_model,
    is_transformers_model,
    save_added_weights,
)
from fairattn.errors import FairattnError, warn
from fairattn.support.files import write_json

FORMAT = 1
ADAPTER_DESCRIPTION = "fairattn_adapter.json"
# The adapter's own files say nothing of the head that it was trained with.
_HEAD_SETTINGS = ("id2label", "pad_token_id", "problem_type")
NO_PROMPTS = "peft's virtual tokens would take the place of debiased attention's class token. Use LoRA instead."


@cache
def watch_for_peft() -> None:
    """peft tells a model nothing when it wraps it. torch does, as the wrapper takes its child, just after freezing."""
    nn.modules.module.register_module_module_registration_hook(_on_new_child)


def _on_new_child(parent: nn.Module, name: str, child: Any) -> None:
    if name != "base_model" or not is_peft_model(parent):
        return
    if not isinstance(child, sys.modules["peft.tuners.tuners_utils"].BaseTuner):
        if config_of(child) is not None:
            raise FairattnError(NO_PROMPTS)
    elif config_of(child.model) is not None:
        for settings in child.peft_config.values():  # a copy of ours would be trained, and the original run
            if listed := getattr(settings, "modules_to_save", None):
                settings.modules_to_save = [name for name in listed if "fairattn" not in name]
        release(child.model, trains=not child.peft_config[parent.active_adapter].inference_mode)
        connect(parent, child.model)


def release(model: nn.Module, trains: bool = True) -> None:
    """Take peft's hands off what `debias` added. It is new, so it trains whole."""
    added = added_modules(model)
    for name, module in list(added.named_modules()):
        if (plain := getattr(module, "base_layer", None) or getattr(module, "original_module", None)) is not None:
            added.set_submodule(name, plain)
    added.requires_grad_(trains)


def connect(wrapper: Any, model: nn.Module) -> None:
    wrapper.save_pretrained = partial(_save_adapter, wrapper, model)
    wrapper.load_adapter = partial(_load_adapter, wrapper, model)


def _save_adapter(wrapper: Any, model: Any, save_directory: str | Path, *args: Any, **kwargs: Any) -> None:
    warn("peft alone would open this adapter without the debiasing. Open it with fairattn.load(folder).")
    type(wrapper).save_pretrained(wrapper, save_directory, *args, **kwargs)
    if kwargs.get("is_main_process", True):
        save_added_weights(model, Path(save_directory))
        describe_adapter(model, Path(save_directory))


def describe_adapter(model: Any, folder: Path) -> None:
    """`model` is the one inside peft's wrapper."""
    options, names = config_of(model), _HEAD_SETTINGS if is_transformers_model(model) else ()
    head = {name: getattr(model.config, name, None) for name in names}
    description = {"format": FORMAT, "debias": options and options.model_dump(mode="json"), "config": head}
    write_json(folder / ADAPTER_DESCRIPTION, description)


def _load_adapter(wrapper: Any, model: nn.Module, model_id: str | Path, *args: Any, **kwargs: Any) -> Any:
    """Trainer resumes, and goes back to its best checkpoint, through this."""
    added = added_modules(model)
    trained = any(weight.requires_grad for weight in added.parameters())
    report = type(wrapper).load_adapter(wrapper, model_id, *args, **kwargs)
    release(model, trained)
    if (file := Path(model_id) / (kwargs.get("subfolder") or "") / ADDED_WEIGHTS).is_file():
        added.load_state_dict(load_file(file))
    else:
        warn(f"{model_id} has no {ADDED_WEIGHTS}, so the debiasing keeps the weights and statistics that it had.")
    return report


def refuse_frozen(model: nn.Module, layer: nn.Module, args: Any) -> None:
    """A hook. peft may freeze the new weights by a way that cannot be watched, such as `add_adapter`."""
    if not (layer.training and torch.is_grad_enabled() and "peft_config" in vars(model)):
        return
    if (added := list(added_modules(model).parameters())) and not any(part.requires_grad for part in added):
        raise FairattnError(
            "peft has frozen the new, random weights of debiased attention. Add the adapter first and call "
            "fairattn.debias last, or run this before making the optimiser: "
            'for name, weight in model.named_parameters(): weight.requires_grad |= "fairattn" in name'
        )
