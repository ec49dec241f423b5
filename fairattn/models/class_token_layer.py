"""Each architecture's own encoder layer, computed for the class token alone."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fairattn.attention.anatomy import Anatomy
from fairattn.attention.debiaser import real_tokens
from fairattn.attention.module import attend_from_class_token, fold_layer_norm, projections
from fairattn.attention.wrap import layer_mask
from fairattn.models.added_layer import layout_of


def reads_only_class_token(model: Any, anatomy: Anatomy | None) -> bool:
    """By its architecture. DINOv2's head reads the mean patch too."""
    if anatomy is None or anatomy.family == "dinov2":
        return False
    if anatomy.family == "timm":
        return type(model).__name__ == "VisionTransformer" and model.global_pool == "token"
    is_stock = type(model).__module__.startswith("transformers.")
    return is_stock and getattr(model.config, "classifier_pooling", "cls") == "cls"


def class_token_forward(model: nn.Module, anatomy: Anatomy) -> Callable[..., Tensor] | None:
    """A stand-in for the last layer's forward, or None where keys or values are not linear in the tokens."""
    family, layer, attention = anatomy.family, anatomy.layers[-1], anatomy.attentions[-1]
    layout = layout_of(model)
    linears = [layer.get_submodule(name) for name in layout.inputs] if layout else []
    if not linears or any(type(linear) is not nn.Linear for linear in linears):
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
            attended = attention.proj_drop(attention.proj(attend(attention.attn_drop.p, layer.norm1)))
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
