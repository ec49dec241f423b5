"""Where each supported architecture keeps its embeddings, layers and attention, and what `debias` added."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import save_file
from torch import nn

from fairattn.attention.config import DebiasConfig
from fairattn.attention.normalization import TokenLayout
from fairattn.errors import FairattnError
from fairattn.support.files import replacing

ADDED_WEIGHTS = "fairattn.safetensors"
SUPPORTED = (
    "timm's ViT, DeiT, DINOv2, CLIP and SigLIP towers, and Hugging Face BERT, RoBERTa, XLM-RoBERTa, DistilBERT, "
    "ELECTRA, ModernBERT, ViT, DINOv2, GPT-2, Llama, Mistral, Qwen2 and Qwen3"
)


class _Paths(NamedTuple):
    layers: str
    attention: str
    exit: str


_BERT = _Paths("encoder.layer", "attention.self", "encoder")
_DECODERS = {
    "gpt2": _Paths("h", "attn", "ln_f"),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), _Paths("layers", "self_attn", "norm")),
}
_TRANSFORMERS = _DECODERS | {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "electra": _BERT,
    "distilbert": _Paths("transformer.layer", "attention", "transformer"),
    "modernbert": _Paths("layers", "attn", "final_norm"),
    "vit": _Paths("layers", "attention", "layernorm"),
    "dinov2": _Paths("encoder.layer", "attention", "layernorm"),
}


@dataclass(frozen=True)
class Anatomy:
    family: str  # "timm", or the Hugging Face model type
    encoder: Any  # the model without its task head
    layers: list[Any]
    attentions: list[Any]
    exit: nn.Module  # its output is the encoder's final tokens
    patch_projection: nn.Module | None
    layout: TokenLayout
    width: int
    heads: int

    @property
    def is_decoder(self) -> bool:
        return self.layout.class_token_last


def is_transformers_model(model: nn.Module) -> bool:
    # Asking sys.modules spares timm users the import of transformers.
    modeling = sys.modules.get("transformers.modeling_utils")
    return modeling is not None and isinstance(model, modeling.PreTrainedModel)


def is_peft_model(model: nn.Module) -> bool:
    return isinstance(model, getattr(sys.modules.get("peft.peft_model"), "PeftModel", ()))


def without_peft(model: Any) -> Any:
    """The model inside peft's wrapper, with its adapter in place."""
    return model.get_base_model() if is_peft_model(model) else model


def is_known_decoder(model: Any) -> bool:
    return is_transformers_model(model) and model.config.model_type in _DECODERS


def anatomy_of(model: nn.Module) -> Anatomy:
    if not isinstance(model, nn.Module):
        raise FairattnError(f"Expected a torch model and got a {type(model).__name__}. Pass the model itself.")
    model = without_peft(model)
    return _transformers_anatomy(model) if is_transformers_model(model) else _timm_anatomy(model)


def known_anatomy(model: nn.Module) -> Anatomy | None:
    try:
        return anatomy_of(model)
    except FairattnError:
        return None


def _unsupported(model: nn.Module, reason: str) -> FairattnError:
    return FairattnError(
        f"Cannot debias {type(model).__name__}: {reason}. Supported are {SUPPORTED}. "
        "In a model of your own, use fairattn.DebiasedAttention as a layer."
    )


def _transformers_anatomy(model: Any) -> Anatomy:
    config, encoder = model.config, model.base_model
    paths = _TRANSFORMERS.get(config.model_type)
    if paths is None:
        raise _unsupported(model, f"its architecture is {config.model_type!r}")
    is_decoder = is_known_decoder(model)
    if getattr(config, "is_decoder", False) and not is_decoder:
        raise _unsupported(model, "it is a decoder, and statistics over all tokens would let it see later ones")
    try:
        layers = list(encoder.get_submodule(paths.layers))
        attentions = [layer.get_submodule(paths.attention) for layer in layers]
        exit_module = encoder.get_submodule(paths.exit)
    except AttributeError as error:
        raise _unsupported(model, f"its layers are not where {config.model_type!r} keeps them") from error
    projection, layout = None, TokenLayout(class_token_last=is_decoder)
    if config.model_type in ("vit", "dinov2"):
        projection = encoder.embeddings.patch_embeddings.projection
        size = config.image_size
        height, width = (size, size) if isinstance(size, int) else size
        layout = TokenLayout((height // projection.stride[0], width // projection.stride[1]))
    heads = config.num_attention_heads
    return Anatomy(
        config.model_type, encoder, layers, attentions, exit_module, projection, layout, config.hidden_size, heads
    )


def _timm_anatomy(model: Any) -> Anatomy:
    vision = sys.modules.get("timm.models.vision_transformer")
    if vision is None or not isinstance(model, vision.VisionTransformer):
        raise _unsupported(model, "it is neither a timm VisionTransformer nor a Hugging Face model")
    from timm.layers import Attention, PatchEmbed

    from fairattn.attention.timm_adapter import DebiasedTimmAttention

    layers = list(model.blocks)
    attentions: list[Any] = [getattr(layer, "attn", layer) for layer in layers]
    for attention in attentions:
        if type(attention) not in (Attention, DebiasedTimmAttention):
            raise _unsupported(model, f"its attention is a {type(attention).__name__}")
    if not isinstance(model.patch_embed, PatchEmbed) or model.patch_embed.grid_size is None:
        raise _unsupported(model, f"its patches come from a {type(model.patch_embed).__name__}")
    class_token = model.cls_token is not None
    layout = TokenLayout(tuple(model.patch_embed.grid_size), class_token, model.num_prefix_tokens - class_token)
    heads = attentions[-1].num_heads
    return Anatomy(
        "timm", model, layers, attentions, model.norm, model.patch_embed.proj, layout, model.embed_dim, heads
    )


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
