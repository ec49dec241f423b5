"""Each architecture's own encoder layer, computed for the class token alone."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fairattn.attention.anatomy import Anatomy
from fairattn.attention.debiaser import real_tokens
from fairattn.attention.module import attend_from_class_token, fold_layer_norm, projections
from fairattn.attention.wrap import layer_mask

_PROJECTIONS = {
    "timm": ("qkv",),
    "vit": ("q_proj", "k_proj", "v_proj"),
    "dinov2": ("q_proj", "k_proj", "v_proj"),
    "distilbert": ("q_lin", "k_lin", "v_lin"),
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "electra"), ("query", "key", "value")),
}


def class_token_forward(anatomy: Anatomy) -> Callable[..., Tensor] | None:
    """A stand-in for the last layer's forward, or None where keys or values are not linear in the tokens."""
    family, layer, attention = anatomy.family, anatomy.layers[-1], anatomy.attentions[-1]
    linears = [getattr(attention, name) for name in _PROJECTIONS.get(family, ())]
    if not linears or any(type(linear) is not nn.Linear for linear in linears):
        return None
    if family == "timm" and not _is_plain_timm_block(layer):
        return None

    def forward(*args: Any, **kwargs: Any) -> Tensor:
        tokens = args[0]
        first, real = tokens[:, :1], real_tokens(layer_mask(args, kwargs), len(tokens))

        def attend(dropout: float, norm: nn.Module | None = None) -> Tensor:
            inputs, qkv = tokens, projections(*linears)
            if norm is not None:
                inputs, qkv = fold_layer_norm(tokens, norm, qkv)
            debiaser = getattr(attention, "fairattn", None)
            return attend_from_class_token(inputs, qkv, anatomy.heads, real, debiaser, dropout * layer.training)

        if family == "timm":
            attended = attention.proj_drop(attention.proj(attention.norm(attend(attention.attn_drop.p, layer.norm1))))
            first = first + layer.drop_path1(layer.ls1(attended))
            return first + layer.drop_path2(layer.ls2(layer.mlp(layer.norm2(first))))
        if family == "vit":
            first = first + layer.dropout(attention.o_proj(attend(attention.attention_dropout, layer.layernorm_before)))
            return first + layer.dropout(layer.mlp(layer.layernorm_after(first)))
        if family == "dinov2":
            attended = attention.o_proj(attend(attention.attention_dropout, layer.norm1))
            first = first + layer.drop_path(layer.layer_scale1(attended))
            return first + layer.drop_path(layer.layer_scale2(layer.mlp(layer.norm2(first))))
        if family == "distilbert":
            first = layer.sa_layer_norm(first + attention.out_lin(attend(attention.dropout.p)))
            return layer.output_layer_norm(first + layer.ffn(first))
        return layer.feed_forward_chunk(layer.attention.output(attend(attention.dropout.p), first))

    return forward


def _is_plain_timm_block(layer: Any) -> bool:
    from timm.models.vision_transformer import Block

    attention = layer.attn
    return type(layer) is Block and isinstance(attention.k_norm, nn.Identity) and attention.gate is None
