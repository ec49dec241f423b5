"""Attention for the class token alone. Exact wherever nothing reads the other tokens afterwards."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.attention.debiaser import Debiaser
from fairattn.attention.normalization import at_least_float32


class Projection(NamedTuple):
    weight: Tensor
    bias: Tensor | None

    def __call__(self, tokens: Tensor) -> Tensor:
        return F.linear(tokens, self.weight, self.bias)


def projections(*layers: nn.Linear) -> list[Projection]:
    """The query, key and value projections, from three layers or from one that holds all three."""
    if len(layers) == 3:
        return [Projection(layer.weight, layer.bias) for layer in layers]
    (fused,) = layers
    biases = (None,) * 3 if fused.bias is None else fused.bias.chunk(3)
    return [Projection(weight, bias) for weight, bias in zip(fused.weight.chunk(3), biases, strict=True)]


def fold_layer_norm(tokens: Tensor, norm: nn.Module, qkv: list[Projection]) -> tuple[Tensor, list[Projection]]:
    """Apply a layer norm, moving its scale and shift into the projections where the tokens are frozen.

    The normalised tokens then need no gradient, which saves the largest product of the backward pass.
    """
    if tokens.requires_grad or not isinstance(norm, nn.LayerNorm) or norm.weight is None or norm.bias is None:
        return norm(tokens), qkv
    folded = [Projection(part.weight * norm.weight, part(norm.bias)) for part in qkv]
    return F.layer_norm(tokens, norm.normalized_shape, eps=norm.eps), folded


def attend_from_class_token(
    tokens: Tensor,
    qkv: list[Projection],
    heads: int,
    real: Tensor | None,
    debiaser: Debiaser | None,
    dropout: float = 0.0,
) -> Tensor:
    """The class token's attention output, (batch, 1, width), before the output projection."""
    to_query, to_key, to_value = qkv
    query = to_query(tokens[:, :1])
    if debiaser is not None:
        debiaser.fade.count_pass()
    if debiaser is not None and debiaser.changes_weights:
        query, key = debiaser.transform(query, to_key(tokens), real, class_token_only=True)
        # One block-diagonal product scores all heads and leaves the keys where they lie in memory.
        by_head = torch.eye(heads, dtype=query.dtype, device=query.device).repeat_interleave(key.shape[2] // heads, 1)
        scores = (key @ (query * by_head).transpose(1, 2)).transpose(1, 2)
    else:
        # Plain keys are linear too, so the query moves to the tokens' space. The key bias cancels in the softmax.
        moved = torch.einsum("bhc,hcw->bhw", query.view(len(query), heads, -1), to_key.weight.unflatten(0, (heads, -1)))
        scores = moved @ tokens.transpose(1, 2)
    scores = at_least_float32(scores) * (query.shape[2] // heads) ** -0.5
    if real is not None:
        scores = scores.masked_fill(~real[:, None], torch.finfo(scores.dtype).min)
    weights = scores.softmax(-1)

    if debiaser is not None and debiaser.alignment is not None:

        def top_values() -> Tensor:
            positions, filled = debiaser.pick(weights.detach().mean(1), real)
            picked = tokens[torch.arange(len(tokens), device=tokens.device)[:, None], positions]
            return (to_value(picked.to(to_value.weight.dtype)) * filled[..., None]).flatten(1)

        debiaser.alignment.remember(top_values)

    kept = F.dropout(weights, dropout).to(tokens.dtype)
    output = torch.einsum("bhw,hcw->bhc", kept @ tokens, to_value.weight.unflatten(0, (heads, -1)))
    if to_value.bias is not None:
        output = output + kept.sum(-1, keepdim=True) * to_value.bias.view(heads, -1)
    return output.reshape(len(tokens), 1, -1)
