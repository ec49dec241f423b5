"""Opening a peft adapter's folder as an ordinary model, with its debiasing if it has any."""

import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from fairattn.attention import peft_adapter
from fairattn.attention.anatomy import ADDED_WEIGHTS, added_modules, without_peft
from fairattn.attention.config import DebiasConfig
from fairattn.attention.wrap import apply_config
from fairattn.errors import FairattnError, listing
from fairattn.models.formats.transformers_folder import is_stock_class
from fairattn.models.pretrained import drawn_weights, from_pretrained, loading, quiet_transformers
from fairattn.settings.sections import checked
from fairattn.support.extras import require
from fairattn.support.files import check_format, read_json

ADAPTER_SETTINGS, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_PREFIX = "base_model.model."


def read(folder: Path, base: Any = None) -> Any:
    """The model that the adapter names, or `base`, with the adapter merged in."""
    require("lora", "Opening an adapter")
    from peft import PeftConfig, PeftModel

    if not (folder / ADAPTER_WEIGHTS).is_file():  # peft would go on to unpickle adapter_model.bin
        raise FairattnError(f"{folder} lacks {ADAPTER_WEIGHTS}. Save the adapter again with safe_serialization=True.")
    description: dict[str, Any] = {"debias": None, "config": {}}
    if (file := folder / peft_adapter.ADAPTER_DESCRIPTION).is_file() or (folder / ADDED_WEIGHTS).is_file():
        check_format(description := read_json(file), peft_adapter.FORMAT, file)
    settings = PeftConfig.from_pretrained(str(folder))
    if settings.is_prompt_learning:
        raise FairattnError(f"{folder} holds virtual tokens, which cannot be merged into a model. Open it with peft.")
    model = _base_model(folder, settings, description["config"]) if base is None else without_peft(base)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        try:
            model = PeftModel.from_pretrained(model, str(folder), torch_device="cpu").merge_and_unload()
        except UserWarning as warning:
            raise FairattnError(
                f"The adapter in {folder} does not fit its base model. Pass its own as base=."
            ) from warning
    if description["debias"] is not None:
        apply_config(model, checked(DebiasConfig, description["debias"], "debias"))
        added_modules(model).load_state_dict(load_file(folder / ADDED_WEIGHTS))
    return model.requires_grad_(True).eval()


def _base_model(folder: Path, settings: Any, head: dict[str, Any]) -> Any:
    import transformers

    name, kind = settings.base_model_name_or_path, (settings.auto_mapping or {}).get("base_model_class", "")
    if not name or not (settings.task_type == "SEQ_CLS" or is_stock_class(kind)):
        raise FairattnError(f"The adapter in {folder} names no Hugging Face classifier. Pass a fresh one as base=.")
    task = getattr(transformers, kind) if is_stock_class(kind) else transformers.AutoModelForSequenceClassification
    with safe_open(folder / ADAPTER_WEIGHTS, "pt") as file:
        shapes = {key.removeprefix(_PREFIX): file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
    ends = ("classifier.weight", "classifier.out_proj.weight", "score.weight")
    with loading(name, f"The adapter in {folder} names it as its base."), quiet_transformers():
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        config.num_labels = next((shapes[end][0] for end in ends if end in shapes), config.num_labels)
        if head:
            labels = {int(code): label for code, label in head["id2label"].items()}
            config.update(head | {"id2label": labels, "label2id": {label: code for code, label in labels.items()}})
        model, report = from_pretrained(task, name, config=config, dtype=torch.float32, ignore_mismatched_sizes=True)
    if lost := sorted(key for key in drawn_weights(report) - shapes.keys() if "mask_token" not in key):
        raise FairattnError(
            f"Neither {name!r} nor the adapter in {folder} holds the weights {listing(lost, 2)}, which were random in "
            "training. Save the trained model with fairattn.save, or list them in peft's modules_to_save."
        )
    return model
