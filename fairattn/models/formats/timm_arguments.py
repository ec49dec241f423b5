"""Reading a timm model's construction arguments back from the model, since timm does not keep them."""

from typing import Any

from torch import nn

from fairattn.errors import FairattnError, listing
from fairattn.models.preprocessing import timm_settings

_PLAIN_VIT = "VisionTransformer"
ARGUMENTS = frozenset(
    {
        *("num_classes", "in_chans", "img_size", "patch_size", "global_pool", "embed_dim", "depth", "num_heads"),
        *("mlp_ratio", "qkv_bias", "qk_norm", "init_values", "class_token", "no_embed_class", "reg_tokens"),
        *("pre_norm", "fc_norm", "final_norm", "pos_embed", "dynamic_img_size", "dynamic_img_pad", "drop_rate"),
        *("pos_drop_rate", "proj_drop_rate", "attn_drop_rate", "drop_path_rate"),
    }
)


def describe(model: Any) -> dict[str, Any] | None:
    """The architecture's name and arguments, or None if this is no timm model."""
    if not type(model).__module__.startswith("timm."):
        return None
    from timm.models.vision_transformer import VisionTransformer

    stored = getattr(model, "pretrained_cfg", None) or {}
    name = stored.get("architecture", _PLAIN_VIT if type(model) is VisionTransformer else None)
    if name is None:
        return None
    arguments = {"num_classes": model.num_classes}
    if isinstance(model, VisionTransformer):
        arguments |= _vit_arguments(model)
    else:
        arguments["in_chans"] = getattr(model, "in_chans", 3)
        if size := getattr(getattr(model, "patch_embed", None), "img_size", None):
            arguments["img_size"] = list(size)
    tag = f".{stored['tag']}" if stored.get("tag") else ""
    return {"architecture": name + tag, "arguments": arguments}


def _vit_arguments(model: Any) -> dict[str, Any]:
    def present(module: nn.Module) -> bool:
        return not isinstance(module, nn.Identity)

    block, patches = model.blocks[-1], model.patch_embed
    try:
        return {
            "img_size": list(patches.img_size),
            "patch_size": list(patches.patch_size),
            "in_chans": patches.proj.in_channels,
            "global_pool": model.global_pool,
            "embed_dim": model.embed_dim,
            "depth": len(model.blocks),
            "num_heads": block.attn.num_heads,
            "mlp_ratio": (block.mlp.fc1.out_features + 0.01) / model.embed_dim,  # timm rounds the product down
            "qkv_bias": block.attn.qkv.bias is not None,
            "qk_norm": present(block.attn.q_norm),
            "init_values": 1e-5 if present(block.ls1) else None,
            "class_token": model.cls_token is not None,
            "no_embed_class": model.no_embed_class,
            "reg_tokens": model.num_reg_tokens,
            "pre_norm": present(model.norm_pre),
            "fc_norm": present(model.fc_norm),
            "final_norm": present(model.norm) or present(model.fc_norm),
            "pos_embed": "none" if model.pos_embed is None else "learn",
            "dynamic_img_size": model.dynamic_img_size,
            "dynamic_img_pad": patches.dynamic_img_pad,
            "drop_rate": model.head_drop.p,
            "pos_drop_rate": model.pos_drop.p,
            "proj_drop_rate": block.attn.proj_drop.p,
            "attn_drop_rate": block.attn.attn_drop.p,
            "drop_path_rate": getattr(block.drop_path1, "drop_prob", 0.0),
        }
    except (AttributeError, TypeError):  # other blocks or stems; the architecture's defaults may still fit
        return {}


def hub_config(model: Any, description: dict[str, Any]) -> dict[str, Any] | None:
    """The config.json with which `timm.create_model("local-dir:FOLDER", pretrained=True)` opens a saved model."""
    stored, steps = description["timm"], description["preprocessing"]
    if stored["architecture"] == _PLAIN_VIT:
        return None
    kept = ("input_size", "crop_pct", "crop_mode", "interpolation", "mean", "std", "first_conv", "classifier")
    known = {key: value for key, value in model.pretrained_cfg.items() if key in kept}
    return {
        "architecture": stored["architecture"].split(".")[0],
        "num_classes": model.num_classes,
        "model_args": {key: value for key, value in stored["arguments"].items() if key != "num_classes"},
        "pretrained_cfg": known | (timm_settings(steps) if steps and steps["kind"] == "image" else {}),
        **({"label_names": description["classes"]} if description["classes"] else {}),
    }


def create(description: dict[str, Any]) -> Any:
    import timm
    from timm.models.vision_transformer import VisionTransformer

    name, arguments = description["architecture"], description["arguments"]
    # A stored name or argument must not make timm fetch or open anything.
    if unknown := set(arguments) - ARGUMENTS:
        raise FairattnError(f"The stored model has arguments that fairattn does not write: {listing(unknown)}.")
    arguments = {key: tuple(value) if isinstance(value, list) else value for key, value in arguments.items()}
    if name == _PLAIN_VIT:
        return VisionTransformer(**arguments)
    if ":" in name or "/" in name or not timm.is_model(name):
        raise FairattnError(f"timm has no architecture {name!r}. Upgrade timm, or pass a fresh model as base=.")
    return timm.create_model(name, pretrained=False, **arguments)
