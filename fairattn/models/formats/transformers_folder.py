"""Writing and opening Hugging Face model folders with their debiasing."""

import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from fairattn.attention.anatomy import ADDED_WEIGHTS, added_modules, config_of, save_added_weights, without_peft
from fairattn.attention.config import DebiasConfig
from fairattn.attention.wrap import apply_config
from fairattn.errors import FairattnError, listing, warn
from fairattn.models.attention_head import BLOCK
from fairattn.models.pretrained import CLASSIFIERS, from_pretrained, quiet_transformers
from fairattn.settings.sections import checked
from fairattn.support.files import check_format, read_json, write_json

# Under this variant name a plain from_pretrained finds no weights, and fails instead of dropping the debiasing.
VARIANT = "debiased"
OWN_CODE = "modeling_attention_head"


def write(model: Any, folder: Path) -> str:
    """Gives what opens the folder."""
    is_debiased = config_of(model) is not None
    weights = {name: tensor for name, tensor in model.state_dict().items() if "fairattn" not in name}
    with quiet_transformers():
        type(model).save_pretrained(model, folder, state_dict=weights, variant=VARIANT if is_debiased else None)
    if is_debiased:
        save_added_weights(model, folder)
    if not is_stock_class(name := type(model).__name__):
        return "fairattn"
    if config_of(model) == BLOCK and name.endswith("ForSequenceClassification"):
        shutil.copyfile(Path(__file__).with_name(f"{OWN_CODE}.py"), folder / f"{OWN_CODE}.py")
        code = {"auto_map": {CLASSIFIERS["text"]: f"{OWN_CODE}.WithAttentionHead"}}
        write_json(folder / "config.json", read_json(folder / "config.json") | code)
        return "own_code"
    return "fairattn" if is_debiased else "transformers"


def is_stock_class(name: str) -> bool:
    import transformers

    kind = getattr(transformers, name, None) if name.isidentifier() else None
    return isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)


def read(folder: Path, base: Any = None, is_ours: bool = False) -> Any:
    import transformers

    from fairattn.attention import transformers_adapter

    settings = read_json(folder / "config.json")
    name = str(next(iter(settings.get("architectures") or [""])))
    unknown = FairattnError(
        f"{folder} holds a {name!r}, which transformers does not have. In Python, open it with fairattn.load(folder, "
        "base=a_fresh_one). A command takes it only if it has just the weights of a stock classifier."
    )
    is_subclass = base is None and not is_stock_class(name)
    if is_subclass and (is_ours or settings.get("auto_map")):
        raise unknown
    if is_subclass:  # as `pipeline` opens it
        reads_pictures = "image_size" in settings or "num_channels" in settings
        name = CLASSIFIERS["image" if reads_pictures else "text"]
    kind = getattr(transformers, name) if base is None else type(without_peft(base))
    variant = VARIANT if any(folder.glob(f"model*{VARIANT}*")) else None
    model, report = from_pretrained(kind, folder, variant=variant)
    if is_subclass:
        if report["missing_keys"] or report["unexpected_keys"]:
            raise unknown
        warn(f"{folder} is opened as a {type(model).__name__}. Whatever its own class computes otherwise is left out.")
    # A base model that was built without its pooler gets one again, which nothing then reads.
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing:
        raise FairattnError(f"{folder} lacks the weights {listing(missing, 3)}. Restore it from a copy.")
    if report["missing_keys"]:
        model.pooler = None
    if marker := settings.get("fairattn"):
        check_format(marker, transformers_adapter.FORMAT, folder / "config.json")
        added = folder / ADDED_WEIGHTS
        if not added.is_file():
            raise FairattnError(
                f"{folder} is marked as debiased and lacks {added.name}. Restore that file. If the model went through "
                "from_pretrained, its debiasing is lost: go back to the earlier folder and use fairattn.load."
            )
        options = {key: value for key, value in marker.items() if key != "format"}
        apply_config(model, checked(DebiasConfig, options, "fairattn"))
        added_modules(model).load_state_dict(load_file(added))
    return model.eval()
